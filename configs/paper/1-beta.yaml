title: "Figure 1: DOG against local learning, by beta"
base: {nodes: 64, rounds: 2000, topology.name: ring, regret.static: false}
grid:
  data.beta: [0.1, 0.2, 0.3, 0.4, 0.5, 0.7, 0.9]
  method:
    DOG, ring: {}
    DOG, complete: {topology.name: complete}
    local: {algorithm.name: local}
seeds: 30
tune:
  steps: [0.001, 0.002, 0.003, 0.005, 0.007, 0.01, 0.02, 0.03, 0.05, 0.07, 0.1, 0.2, 0.3, 0.5, 0.7, 1, 2, 3, 5, 7, 10]
  seeds: 5
quick:
  grid: {data.beta: [0.1, 0.3, 0.5]}
  seeds: 3
  tune: {steps: [0.01, 0.03, 0.1, 0.3, 1], seeds: 1}
