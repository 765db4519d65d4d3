title: "The theorem's shape: regret against n, at T = 2,000 on the complete graph"
base: {rounds: 2000, topology.name: complete}
grid:
  nodes: [1, 2, 4, 8, 16, 32, 64, 128]
  data.beta: [0, 0.1, 0.3, 0.5, 0.9]
compare: data.beta
seeds: 50
tune:
  steps: [0.001, 0.002, 0.003, 0.005, 0.007, 0.01, 0.02, 0.03, 0.05, 0.07, 0.1, 0.2, 0.3, 0.5, 0.7, 1, 2, 3, 5, 7, 10]
  seeds: 5
quick:
  grid: {nodes: [2, 8, 32], data.beta: [0.1, 0.3]}
  seeds: 3
  tune: {steps: [0.01, 0.03, 0.1, 0.3, 1], seeds: 1}
