# Run it from the project's root. docs/robustness.md has the table.
title: Every mixing rule against every attack, with DOG on the paper's stream
base: {nodes: 32, topology: {name: random-regular, degree: 8}, regret.static: false}
ranks: 1
grid:
  lying:
    4 liars: {liars.nodes: [2, 7, 18, 29]}
    16 liars: {liars.nodes: [0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30]}
  attack:
    none: {liars: {attack: pull, scale: 0}}  # so that the same nodes are scored
    flip: {liars.attack: flip}
    huge flip: {liars: {attack: flip, scale: 1e300}}
    noise: {liars.attack: noise}
    constant: {liars.attack: constant}
    labels: {liars.attack: labels}
    pull: {liars.attack: pull}
    alie: {liars.attack: alie}
    ipm: {liars.attack: ipm}
    dissensus: {liars.attack: dissensus}
    swing: {liars.attack: 'examples/attack.py:Swing'}  # designed against trust
  method:
    alone: {topology.name: disconnected}
    mean: {}
    trimmed-mean: {gossip: {rule: trimmed-mean, tolerate: 3}}
    nearest: {gossip: {rule: nearest, tolerate: 3}}
    ClippedGossip: {gossip.rule: 'examples/rule.py:ClippedGossip'}
    trust: {gossip.rule: trust}
seeds: 3
report: {baseline: alone, measure: loss}
quick:
  base: {rounds: 20}
  grid: {lying: {4 liars: {liars.nodes: [2, 7, 18, 29]}}}
  seeds: 1
