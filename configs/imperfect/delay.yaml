title: Loss against delay
base: {nodes: 64, regret.static: false}
grid:
  gossip.delay: [0, 1, 4, 16, 64]
  method:
    DOG, ring: {}
    DOG, complete: {topology: complete}
    alone: {algorithm: local}
exempt: {alone: gossip.delay}
seeds: 5
tune:
  steps: [0.01, 0.02, 0.03, 0.05, 0.07, 0.1, 0.15, 0.2, 0.3, 0.5, 0.7, 1, 1.5]
  seeds: 1
report: {baseline: alone, measure: loss, labels: {gossip.delay: 'delay $\tau$ in rounds'}}
quick:
  base: {nodes: 8, rounds: 100}
  grid: {gossip.delay: [0, 4]}
  seeds: 2
  tune: {steps: [0.1, 0.3]}
