title: "Figure 2c: DOG against COG on SUSY, by stochastic share"
optional_data: true
base: {regret.static: false}
grid:
  data.stochastic_share: [0.2, 0.5, 0.8, 1.0]
  set:
    SUSY: ../susy.yaml
    SUSY sample: [../susy.yaml, {data.path: data/susy/sample.csv.gz}]
  method:
    DOG: {algorithm.name: dog}
    COG: {algorithm.name: cog}
    local: {algorithm.name: local}
seeds: 20
tune:
  steps: [0.001, 0.002, 0.003, 0.005, 0.007, 0.01, 0.02, 0.03, 0.05, 0.07, 0.1, 0.2, 0.3, 0.5, 0.7, 1, 2, 3, 5, 7, 10]
  seeds: 3
quick:
  grid:
    data.stochastic_share: [0.5, 0.8]
    set: {SUSY sample: [../susy.yaml, {data.path: data/susy/sample.csv.gz}]}
  seeds: 3
  tune: {steps: [0.01, 0.03, 0.1, 0.3], seeds: 1}
