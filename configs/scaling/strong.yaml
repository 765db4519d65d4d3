# mpirun -n 4 python -m dog_mpi sweep configs/scaling/strong.yaml --out runs/strong --report
# A job makes the runs that fit its ranks. docs/tutorial-cluster.md explains the results.
title: Strong scaling
base:
  nodes: 4096
  rounds: 500
  data.features: 100
  regret.static: false
  output: {probes: false, auc: false}
grid:
  ranks: [1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024]
  method:   # In both, a node has 4 neighbours. Few edges of a torus need to cross between ranks, and most of the other's do.
    torus: {topology: torus}
    random: {topology: {name: random-regular, degree: 4}}
repeats: 5
report: {measure: [round-time, waiting, bytes-between-hosts]}
quick: {base: {nodes: 1024, rounds: 20}, repeats: 2}
