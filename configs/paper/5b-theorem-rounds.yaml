title: "The theorem's shape: regret against T, for 16 nodes on the complete graph"
base: {nodes: 16, topology.name: complete}
grid:
  rounds: [250, 1000, 4000, 16000, 64000]
  data.beta: [0.1, 0.3, 0.5, 0.9]
compare: data.beta
seeds: 10
tune: {steps: [0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10], seeds: 2}
quick:
  grid: {rounds: [250, 1000, 4000], data.beta: [0.1, 0.3]}
  seeds: 3
  tune: {steps: [0.01, 0.03, 0.1, 0.3, 1, 3], seeds: 1}
