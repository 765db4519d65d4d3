# Run it from the project's root. docs/robustness.md has the table. To judge a rule of your own, add it to `method`.
title: Each mixing rule against the worst attack that a search finds
optional_data: true
base: {nodes: 32, algorithm: auto, topology: {name: random-regular, degree: 8}, regret.static: false}
ranks: 1
grid:
  set:
    paper's stream: {algorithm: dog}
    occupancy: {data.path: [data/occupancy/datatest.txt, data/occupancy/datatraining.txt, data/occupancy/datatest2.txt]}
    usenet2: {data.path: data/usenet/usenet2.arff}
    spam: {data.path: data/spam/spam_data.arff}
    SUSY sample: {data: {path: data/susy/sample.csv.gz, header: false, label: 0}}
  lying:
    4 liars: {liars.nodes: [2, 7, 18, 29]}
    16 liars: {liars.nodes: [0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30]}
  attack:  # Add others, such as {liars.attack: alie}. Each is searched over the keys that it takes.
    sway: {liars.attack: 'configs/liars/sway.py:Sway'}
  method:
    alone: {topology.name: disconnected}
    trimmed-mean: {gossip: {rule: trimmed-mean, tolerate: 3}}
    nearest: {gossip: {rule: nearest, tolerate: 3}}
    ClippedGossip: {gossip.rule: 'examples/rule.py:ClippedGossip'}
    trust: {gossip.rule: trust}
exempt: {alone: attack}
tune:  # The liars choose these keys, so each method meets the values that are worst for it.
  liars.scale: [0.15, 0.5, 1.5, 5]
  liars.options.rounds: [10, 30, 100, 200]
  liars.options.line: [-3, -2, -1, 1, 2, 3]
  budget: 24
  seeds: 1
seeds: 3
report: {baseline: alone, measure: loss}
quick:
  base: {rounds: 20}
  grid: {set: {paper's stream: {algorithm: dog}}, lying: {4 liars: {liars.nodes: [2, 7, 18, 29]}}}
  tune: {budget: 2}
  seeds: 1
