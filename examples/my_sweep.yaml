title: Adaptive DOG against three baselines
base: {nodes: 16, rounds: 500, regret.static: false}
grid:
  set:
    like nodes: {data.beta: 0.1}
    drift: {data.source: drift, data.path_length: 2}
  method:
    mine: {algorithm: "examples/my_method.py:AdaptiveDog"}
    DOG: {algorithm: dog}
    tracking: {algorithm: tracking}
    local: {algorithm: local}
seeds: 5
tune:
  steps: [0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2]
  algorithm.options.decay: [0.9, 0.99, 0.999]
  budget: 8
  seeds: 1
report:
  baseline: [DOG, tracking, local]
  measure: loss
  labels: {mine: 'Adaptive DOG ($\eta / \sqrt{v}$)'}
