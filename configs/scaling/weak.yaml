# mpirun -n 4 python -m dog_mpi sweep configs/scaling/weak.yaml --out runs/weak --report
# A job makes the runs that fit its ranks. docs/tutorial-cluster.md explains the results.
title: Weak scaling
base:
  nodes_per_rank: 256
  rounds: 2000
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
quick: {base: {rounds: 50}, repeats: 2}
