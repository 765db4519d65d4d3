title: "Figure 3a: network size and variance, random graph of degree 15"
base: {rounds: 2000, topology: {name: random-regular, degree: 15}, regret.static: false}
grid:
  nodes: [100, 1000, 10000]
  data.variance: [1, 2, 4]
compare: data.variance
seeds: 20
tune:
  steps: [0.01, 0.02, 0.03, 0.05, 0.07, 0.1, 0.2, 0.3, 0.5, 0.7, 1, 2, 3, 5]
  seeds: 2
quick:
  base: {rounds: 1000}
  grid: {nodes: [20, 100, 500]}
  seeds: 3
  tune: {steps: [0.03, 0.1, 0.3, 1, 3], seeds: 1}
