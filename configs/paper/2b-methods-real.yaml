title: "Figure 2b: DOG against COG on real data, 20 nodes"
optional_data: true
base: {regret.static: false}
grid:
  set:
    occupancy: ../occupancy.yaml
    usenet2: ../usenet2.yaml
    spam: ../spam.yaml
  method:
    DOG, ring: {}
    DOG, 3 random neighbours: {topology: {name: random-regular, degree: 3}}
    COG: {algorithm.name: cog}
    local: {algorithm.name: local}
seeds: 10
tune:
  steps: [0.001, 0.002, 0.003, 0.005, 0.007, 0.01, 0.02, 0.03, 0.05, 0.07, 0.1, 0.2, 0.3, 0.5, 0.7, 1, 2, 3, 5, 7, 10]
  seeds: 3
quick:
  seeds: 1
  tune: {steps: [0.01, 0.03, 0.1, 0.3, 1, 3], seeds: 1}
