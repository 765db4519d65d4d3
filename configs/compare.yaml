# Methods for linear models side by side. docs/comparison.md has the tables.
title: Methods for linear models, on a ring of 20 nodes
optional_data: true
base: {nodes: 20, regret.global_loss: true}
grid:
  set:
    like nodes: {data.beta: 0.1}
    unlike nodes: {data.beta: 0.5}
    drift: {data.source: drift}
    occupancy: occupancy.yaml
    usenet2: usenet2.yaml
  method:
    local: {algorithm: local}
    cog: {algorithm: cog}
    dog: {algorithm: dog}
    dog-atc: {algorithm: dog-atc}
    auto: {algorithm: auto}
    event: {algorithm: event}
    choco: {algorithm: choco, gossip.codec: top-k}
    push-sum: {algorithm: push-sum}
    mirror-descent: {algorithm: mirror-descent}
    dual-averaging: {algorithm: dual-averaging, step.schedule: inverse-sqrt}   # with a constant step it is dog
    tracking: {algorithm: tracking}
    exact-diffusion: {algorithm: exact-diffusion}
    admm: {algorithm: admm}
    ad-ftgl: {algorithm: ad-ftgl}
seeds: 5
tune:
  steps: [0.003, 0.005, 0.01, 0.02, 0.03, 0.05, 0.1, 0.2, 0.3, 0.5, 1, 2, 3, 5, 10, 20]
  methods:
    event: {algorithm.options.threshold: [0.03, 0.1, 0.3, 1, 3]}
    choco: {algorithm.consensus: [0.03, 0.1, 0.3, 0.6, 1]}
    admm: {algorithm.options.penalty: [0.1, 0.3, 1, 3, 10, 30]}
    ad-ftgl: {algorithm.options.block: [1, 2, 4, 8, 16, 32]}
  budget: 16
  seeds: 1
report: {measure: [loss, global-regret], x: [rounds, bytes]}
quick:
  base: {rounds: 75}
  seeds: 2
  tune: {steps: [0.01, 0.1, 1], budget: 3}
