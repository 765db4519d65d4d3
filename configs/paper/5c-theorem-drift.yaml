title: "The theorem's shape: regret against M, for 16 nodes and T = 4,000"
base: {nodes: 16, rounds: 4000, data.source: drift, regret.static: false}
grid:
  data.path_length: [0, 1, 3, 7, 15, 31, 63, 127, 255]   # so that M + 1 doubles
  method:
    DOG, ring: {}
    DOG, complete: {topology.name: complete}
    local: {algorithm.name: local}
seeds: 10
tune:
  steps: [0.005, 0.007, 0.01, 0.015, 0.02, 0.03, 0.05, 0.07, 0.1, 0.15, 0.2, 0.3, 0.5, 0.7, 1]
  seeds: 2
report:
  measure: true-path-regret
  labels: {data.path_length: 'path length $M$'}
quick:
  base: {rounds: 1000}
  grid: {data.path_length: [0, 7, 63]}
  seeds: 3
  tune: {steps: [0.01, 0.03, 0.1, 0.3, 1], seeds: 1}
