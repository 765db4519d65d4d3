# mpirun -n 4 python -m dog_mpi sweep configs/scaling/message-size.yaml --out runs/message-size --report
# Whole rounds on a ring, with one node on each of the job's ranks. `bench` times the exchange alone.
title: A round by the size of its messages
base:
  nodes_per_rank: 1
  rounds: 500
  regret.static: false
  output: {probes: false, auc: false}
grid:
  data.features: [10, 100, 1000, 10000, 100000]
  method:
    DOG: {algorithm: dog}
    all-reduce: {algorithm: cog}
    no exchange: {algorithm: local}
repeats: 5
report: {measure: [round-time, waiting, bytes-between-hosts], x: message-size}
quick: {base: {rounds: 20}, grid: {data.features: [10, 10000]}, repeats: 2}
