# Newer methods beside older ones, where each node sees few classes. docs/comparison.md has the table.
title: Unlike nodes on Fashion-MNIST
optional_data: true
base:
  nodes: 12
  rounds: 600
  model: {name: mlp, hidden: [32]}
  data: {path: fashion-train.npz, test: fashion-test.npz, split: dirichlet-equal, alpha: 0.1, batch: 32, passes: 5}
  loss: {name: softmax, l2: 0.0001}
  output: {test_every: 20, probes: false}
  network: {latency: 5ms, bandwidth: 100Mbit/s, access: 100Mbit/s, compute: 10ms}
grid:
  method:                                   # on a ring, unless one names another graph
    local: {algorithm: local}
    cog: {algorithm: cog}
    dog-atc: {algorithm: dog-atc}
    exact-diffusion: {algorithm: exact-diffusion}
    one-peer graph: {algorithm: dog-atc, topology: one-peer-exponential}
    every 10: {algorithm: dog-atc, topology: random-matching, gossip.every: 10}
    choco, 4 bits: {algorithm: {name: choco, consensus: 1}, gossip: {codec: quantize, bits: 4}}
    momentum: {algorithm: dog-atc, step.optimizer: momentum}
    adam: {algorithm: dog-atc, step.optimizer: adam}
    base graph: {algorithm: dog-atc, topology: base}
    quasi-global: {algorithm: quasi-global}
    relay-sum: {algorithm: relay-sum, topology: binary-tree}
    power-gossip: {algorithm: power-gossip}
    diloco: {algorithm: diloco}
    noloco: {algorithm: noloco, topology: random-matching}
seeds: 5
tune:                                       # Each method tries seven steps, and nothing else is tuned.
  measure: test-accuracy
  validation: 0.05
  steps: [0.00625, 0.0125, 0.025, 0.05, 0.1, 0.2, 0.4]
  methods:                                  # An optimizer's direction has another length than the gradient.
    momentum: {steps: [0.000625, 0.00125, 0.0025, 0.005, 0.01, 0.02, 0.04]}
    adam: {steps: [0.0000625, 0.000125, 0.00025, 0.0005, 0.001, 0.002, 0.004]}
  seeds: 1
report: {baseline: dog-atc, measure: test-accuracy, x: [bytes, simulated-seconds], target: 75%}
quick:
  base: {rounds: 10, output.test_every: 5, model.hidden: [4], step.size: 0.01}
  seeds: 1
  tune: {steps: [], methods: {momentum: {steps: []}, adam: {steps: []}}}
