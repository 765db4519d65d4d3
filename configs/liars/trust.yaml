# Run it from the project's root. It tries every candidate on the set where trust is weakest. docs/robustness.md has the result.
title: A full search against trust on occupancy
optional_data: true
base:
  nodes: 32
  algorithm: auto
  topology: {name: random-regular, degree: 8}
  data.path: [data/occupancy/datatest.txt, data/occupancy/datatraining.txt, data/occupancy/datatest2.txt]
  regret.static: false
  liars.attack: 'configs/liars/sway.py:Sway'
ranks: 1
grid:
  lying:
    4 liars: {liars.nodes: [2, 7, 18, 29]}
    8 liars: {liars.nodes: [2, 5, 7, 12, 18, 21, 25, 29]}
  method:
    alone: {topology.name: disconnected}
    trust: {gossip.rule: trust}
tune:
  liars.scale: [0.5, 1, 2]
  liars.options.rounds: [10, 30, 100]
  liars.options.line: [-6, -5, -4, -3, -2, -1, 1, 2, 3, 4, 5, 6]
  seeds: 1
seeds: 3
report: {baseline: alone, measure: loss}
quick:
  base: {rounds: 20}
  tune: {budget: 2}
  seeds: 1
