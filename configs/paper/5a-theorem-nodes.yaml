title: "The theorem's shape: regret against n, at T = 2,000 on the complete graph"
base: {rounds: 2000, topology.name: complete}
grid:
  nodes: [1, 2, 4, 8, 16, 32, 64, 128]
  data.beta: [0, 0.1, 0.3, 0.5, 0.9]
compare: data.beta
seeds: 10
tune: {steps: [0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10], seeds: 2}
quick:
  grid: {nodes: [2, 8, 32], data.beta: [0.1, 0.3]}
  seeds: 3
  tune: {steps: [0.01, 0.03, 0.1, 0.3, 1], seeds: 1}
