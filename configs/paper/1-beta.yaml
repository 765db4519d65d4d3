title: "Figure 1: DOG against local learning, by beta"
base: {nodes: 64, rounds: 2000, topology.name: ring, regret.static: false}
grid:
  data.beta: [0.1, 0.2, 0.3, 0.4, 0.5, 0.7, 0.9]
  method:
    DOG, ring: {}
    DOG, complete: {topology.name: complete}
    local: {algorithm.name: local}
seeds: 10
tune: {steps: [0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10], seeds: 2}
quick:
  grid: {data.beta: [0.1, 0.3, 0.5]}
  seeds: 3
  tune: {steps: [0.01, 0.03, 0.1, 0.3, 1], seeds: 1}
