title: "The theorem's shape: regret against T, for 16 nodes on the complete graph"
base: {nodes: 16, topology.name: complete}
grid:
  rounds: [250, 1000, 4000, 16000, 64000]
  data.beta: [0.1, 0.3, 0.5, 0.9]
compare: data.beta
seeds: 50
tune:
  steps: [0.001, 0.002, 0.003, 0.005, 0.007, 0.01, 0.02, 0.03, 0.05, 0.07, 0.1, 0.2, 0.3, 0.5, 0.7, 1, 2, 3, 5, 7, 10]
  seeds: 5
quick:
  grid: {rounds: [250, 1000, 4000], data.beta: [0.1, 0.3]}
  seeds: 3
  tune: {steps: [0.01, 0.03, 0.1, 0.3, 1, 3], seeds: 1}
