# Run it from the project's root. docs/comparison.md has the table.
title: Untuned auto against tuned local and DOG, softmax loss
optional_data: true
base: {nodes: 32, loss.name: softmax, regret.static: false}
ranks: 1
grid:
  set:
    beta 0.1: [&paper {data: {stream: 'configs/auto/streams.py:paper', classes: [-1, 1]}}, {data.options.beta: 0.1}]
    beta 0.3: [*paper, {data.options.beta: 0.3}]
    beta 0.5: [*paper, {data.options.beta: 0.5}]
    beta 0.7: [*paper, {data.options.beta: 0.7}]
    beta 0.9: [*paper, {data.options.beta: 0.9}]
    flipped labels: [*paper, {data.options: {beta: 0.1, flip_odd_nodes: true}}]
    occupancy: [../occupancy.yaml, {data.intercept: true}]
    usenet2: [../usenet2.yaml, {data.intercept: true}]
    spam: [../spam.yaml, {data.intercept: true}]
    SUSY sample: [../susy.yaml, {data: {path: data/susy/sample.csv.gz, split: round-robin, intercept: true}}]
  algorithm.name: [auto, local, dog]
seeds: 5
tune:  # auto has no step, so it is not tuned
  steps: [0.0005, 0.001, 0.002, 0.003, 0.005, 0.01, 0.02, 0.03, 0.05, 0.1, 0.2, 0.3, 0.5, 1, 2, 3]
  seeds: 1
report: {baseline: [local, dog], measure: loss}
quick:
  base: {rounds: 50}
  seeds: 2
  tune: {steps: [0.003, 0.03, 0.3]}
