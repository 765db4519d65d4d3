title: "The theorem's shape: what talking does to each part of regret"
base: {rounds: 2000, loss.name: squared, data.source: drift, topology.name: complete, regret.static: false}
grid:
  nodes: [1, 2, 4, 8, 16, 32, 64]
  part:
    noise only: {data: {variance: 1, path_length: 0}}    # stochastic: each node draws its own
    drift only: {data: {variance: 0, path_length: 30}}   # adversarial: the same for all nodes
    both: {data: {variance: 1, path_length: 30}}
    "drift only, batches of 32": {data: {variance: 0, path_length: 30, batch: 32}}   # with little noise from the features
compare: part
seeds: 10
tune:
  steps: [0.001, 0.002, 0.003, 0.005, 0.007, 0.01, 0.015, 0.02, 0.03, 0.05, 0.07, 0.1, 0.15, 0.2, 0.3, 0.5, 0.7, 1, 1.5]
  seeds: 2
report: {measure: true-path-regret}
quick:
  base: {rounds: 500}
  grid: {nodes: [1, 4, 16]}
  seeds: 3
  tune: {steps: [0.003, 0.01, 0.03, 0.1, 0.3], seeds: 1}
