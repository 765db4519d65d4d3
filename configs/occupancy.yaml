# The paper's setting for room occupancy: rows dealt in time order to 20 nodes on a ring.
# `python -m dog_mpi fetch occupancy` gets the files.
nodes: 20
data:
  path: [data/occupancy/datatest.txt, data/occupancy/datatraining.txt, data/occupancy/datatest2.txt]  # in time order
  label: Occupancy
  intercept: false   # the paper's model has none
topology: {name: ring}
step: {size: 0.1}
