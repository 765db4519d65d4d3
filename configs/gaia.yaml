# Which method reaches 80% soonest among 11 data centres? docs/simulated-time.md says where to get the two inputs.
title: Time to accuracy on the Gaia sites
optional_data: true
base:
  nodes: 11
  rounds: 600
  model: {name: mlp, hidden: [32]}
  data: {path: fashion-train.npz, test: fashion-test.npz, split: dirichlet-equal, alpha: 1, batch: 32, passes: 4}
  loss: {name: softmax, l2: 0.0001}
  output: {test_every: 20}
  algorithm: {name: dog-atc}
  network:
    path: data/networks/gaia.gml   # the distances between the sites
    latency: 4ms                   # on top of what the distance takes
    bandwidth: 100Mbit/s
    access: 1Gbit/s
    compute: 10ms
    jitter: 10%
grid:
  sites:
    equal sites: {}
    one slow site:                 # the last one, Sao Paulo
      network:
        compute: [10ms, 10ms, 10ms, 10ms, 10ms, 10ms, 10ms, 10ms, 10ms, 10ms, 50ms]
        access: [1Gbps, 1Gbps, 1Gbps, 1Gbps, 1Gbps, 1Gbps, 1Gbps, 1Gbps, 1Gbps, 1Gbps, 10Mbps]
  method:
    server: {algorithm: cog, network.server: 0}   # in Virginia
    ring: {topology: ring}
    spanning tree: {topology: spanning-tree}
    ring with 4 bits: {topology: ring, algorithm: {name: choco, consensus: 1}, gossip: {codec: quantize, bits: 4}}
    ring with delay: {topology: ring, gossip.delay: 2}
seeds: 5
tune:
  measure: test-accuracy
  target: 80%
  validation: 0.05
  steps: [0.05, 0.1, 0.2, 0.4]
  methods:
    server: {steps: [0.1, 0.2, 0.4, 0.8]}             # a mean of 11 gradients bears a larger step
    ring with delay: {steps: [0.025, 0.05, 0.1, 0.2]}  # old models bear only a smaller one
  rounds: 500
  seeds: 1
report: {baseline: server, measure: test-accuracy, x: simulated-seconds, target: 80%}
quick:
  base: {rounds: 10, output.test_every: 5, model.hidden: [8], step.size: 0.1}
  seeds: 1
  tune: {steps: [], methods: {server: {steps: [0.1, 0.4]}}}
