title: "Figure 2a: DOG against COG, 10,000 nodes of degree 15"
base: {nodes: 10000, rounds: 2000, topology: {name: random-regular, degree: 15}, regret.static: false}
grid:
  data.beta: [0.1, 0.3, 0.5, 0.9]
  method:
    DOG: {algorithm.name: dog}
    COG: {algorithm.name: cog}
    local: {algorithm.name: local}
seeds: 5
tune: {steps: [0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20], seeds: 1}
quick:
  title: "Figure 2a: DOG against COG, 200 nodes of degree 15"
  base: {nodes: 200, rounds: 1000}
  grid: {data.beta: [0.1, 0.3, 0.5]}
  seeds: 3
  tune: {steps: [0.03, 0.1, 0.3, 1, 3, 10]}
