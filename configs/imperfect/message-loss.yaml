title: Loss against the share of messages lost
base: {nodes: 64, regret.static: false}
grid:
  faults.message_loss: [0, 0.1, 0.3, 0.6, 0.9]
  method:
    DOG, ring: {}
    DOG, complete: {topology: complete}
    alone: {algorithm: local}
exempt: {alone: faults.message_loss}
seeds: 5
tune:
  steps: [0.01, 0.02, 0.03, 0.05, 0.07, 0.1, 0.15, 0.2, 0.3, 0.5, 0.7, 1, 1.5]
  seeds: 1
report: {baseline: alone, measure: loss, labels: {faults.message_loss: share of messages lost}}
quick:
  base: {nodes: 8, rounds: 100}
  grid: {faults.message_loss: [0, 0.6]}
  seeds: 2
  tune: {steps: [0.1, 0.3]}
