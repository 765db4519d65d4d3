# mpirun -n 4 python -m dog_mpi sweep configs/scaling/degree.yaml --out runs/degree --report
# Whole rounds on random graphs, on all the job's ranks.
title: A round by the degree of the graph
base:
  nodes_per_rank: 64
  rounds: 2000
  topology: random-regular
  data.features: 100
  regret.static: false
  output: {probes: false, auc: false}
grid:
  topology.degree: [2, 4, 8, 16, 32]
repeats: 5
report: {measure: [round-time, waiting, bytes-between-hosts], x: degree}
quick: {base: {rounds: 50}, grid: {topology.degree: [2, 8]}, repeats: 2}
