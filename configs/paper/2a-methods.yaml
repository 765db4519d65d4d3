title: "Figure 2a: DOG against COG, 10,000 nodes of degree 15"
base: {nodes: 10000, rounds: 2000, topology: {name: random-regular, degree: 15}, regret.static: false}
grid:
  data.beta: [0.1, 0.3, 0.5, 0.9]
  method:
    DOG: {algorithm.name: dog}
    COG: {algorithm.name: cog}
    local: {algorithm.name: local}
seeds: 20
tune:
  steps: [0.005, 0.007, 0.01, 0.02, 0.03, 0.05, 0.07, 0.1, 0.2, 0.3, 0.5, 0.7, 1, 2, 3, 5, 7, 10]
  seeds: 2
quick:
  title: "Figure 2a: DOG against COG, 200 nodes of degree 15"
  base: {nodes: 200, rounds: 1000}
  grid: {data.beta: [0.1, 0.3, 0.5]}
  seeds: 3
  tune: {steps: [0.03, 0.1, 0.3, 1, 3, 10], seeds: 1}
