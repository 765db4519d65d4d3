# Loss against bytes for the ways to talk less; docs/comparison.md has the table.
title: Loss against bytes
optional_data: true
base: {regret.static: false}
grid:
  set:
    synthetic: {nodes: 64}
    spam: spam.yaml
  method:
    local: {algorithm: local}
    dog: {}
    float16: {gossip.codec: float16}
    one-peer: {topology: one-peer-exponential}
    every 20: {gossip.every: 20}
    float16, every 5: {gossip: {codec: float16, every: 5}}
    choco, top-k: {algorithm: choco, gossip.codec: top-k}
    choco, 4 bits: {algorithm: {name: choco, consensus: 1}, gossip: {codec: quantize, bits: 4}}
    one-peer, float16, every 3: {topology: one-peer-exponential, gossip: {codec: float16, every: 3}}
    frugal: frugal.yaml
    # Chosen on the synthetic tuning seed, for a low loss on less than 15% of DOG's messages.
    event: {algorithm: {name: event, consensus: 0.25, options: {threshold: 0.4}}}
seeds: 5
tune: {steps: [0.005, 0.01, 0.02, 0.03, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.7, 1], seeds: 1}
report: {baseline: local, measure: loss, x: bytes}
quick:
  base: {rounds: 100}
  seeds: 2
  tune: {steps: [0.03, 0.3]}
