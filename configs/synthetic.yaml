# The defaults, spelled out. `python -m dog_mpi --help` lists every key.
nodes: 64              # without this key, one node for each rank
rounds: 2000
seed: 0
data:
  source: synthetic
  beta: 0.1            # the adversarial share of each sample
  variance: 1.0        # of the stochastic part
  features: 10
loss: {name: logistic, l2: 1e-3}
topology: {name: ring}
algorithm: {name: dog}
step: {size: 0.3, schedule: constant}
regret:
  static: true
  path_budget: null    # 10 gives the paper's dynamic regret
gossip: {every: 1, codec: none}
