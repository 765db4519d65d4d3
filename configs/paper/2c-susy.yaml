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
seeds: 5
tune: {steps: [0.001, 0.002, 0.005, 0.01, 0.02, 0.03, 0.05, 0.1, 0.2, 0.3, 0.5, 1, 2, 5, 10], seeds: 1}
quick:
  grid:
    data.stochastic_share: [0.5, 0.8]
    set: {SUSY sample: [../susy.yaml, {data.path: data/susy/sample.csv.gz}]}
  seeds: 3
  tune: {steps: [0.01, 0.03, 0.1, 0.3]}
