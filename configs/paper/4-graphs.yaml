title: "Figure 4: graphs"
optional_data: true
base: {regret.static: false}
grid:
  set:
    synthetic: ../synthetic.yaml
    occupancy: ../occupancy.yaml
    usenet2: ../usenet2.yaml
    spam: ../spam.yaml
    SUSY: ../susy.yaml
    SUSY sample: [../susy.yaml, {data.path: data/susy/sample.csv.gz}]
  method:
    no edges: {topology.name: disconnected}
    ring: {topology.name: ring}
    Watts-Strogatz 0.5: {topology: {name: watts-strogatz, rewire: 0.5}}
    Watts-Strogatz 1: {topology: {name: watts-strogatz, rewire: 1}}
    complete: {topology.name: complete}
seeds: 30
tune:
  steps: [0.001, 0.002, 0.003, 0.005, 0.007, 0.01, 0.02, 0.03, 0.05, 0.07, 0.1, 0.2, 0.3, 0.5, 0.7, 1, 2, 3, 5, 7, 10]
  seeds: 3
quick:
  grid:
    set: {synthetic: ../synthetic.yaml, occupancy: ../occupancy.yaml, usenet2: ../usenet2.yaml}
  seeds: 3
  tune: {steps: [0.01, 0.03, 0.1, 0.3, 1, 3], seeds: 1}
