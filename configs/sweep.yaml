# mpirun -n 2 python -m dog_mpi sweep configs/sweep.yaml --out runs/sweep --report
title: What does talking buy?
base: {nodes: 64, rounds: 2000}   # config keys, a config file, or a list of both
grid:
  data.beta: [0.1, 0.3, 0.5]      # any config key is an axis
  method:                         # so is any name, with named sets of keys
    DOG on a ring: {algorithm.name: dog}
    COG: {algorithm.name: cog}
    local: {algorithm.name: local}
seeds: 5
tune:
  steps: [0.01, 0.03, 0.1, 0.3, 1]
  seeds: 2                        # others than the reported ones
