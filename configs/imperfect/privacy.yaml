# A node that learns alone sends nothing, so it needs no noise. The noise is new in every run.
title: Loss against the privacy budget
base: {nodes: 64, regret.static: false, privacy.delta: 1e-5}
grid:
  privacy.epsilon: [1, 2, 4, 8, 16, 32]
  method:
    DOG, ring: {}
    DOG, complete: {topology: complete}
    alone: {algorithm: local}
exempt: {alone: privacy.epsilon}
seeds: 5
tune:
  steps: [0.05, 0.1, 0.15, 0.2, 0.3, 0.5, 1, 2, 3, 5, 10, 20]
  methods:
    DOG, ring: &clip {privacy.clip: [0.003, 0.01, 0.03, 0.1, 0.3, 1]}
    DOG, complete: *clip
  seeds: 1
report: {baseline: alone, measure: loss, labels: {privacy.epsilon: '$\varepsilon$'}}
quick:
  base: {nodes: 8, rounds: 100}
  grid: {privacy.epsilon: [1, 32]}
  seeds: 2
  tune: {steps: [0.03, 0.3], budget: 2}
