# The paper's setting for SUSY. `python -m dog_mpi fetch susy` gets the file (922 MB).
nodes: 20
data:
  path: data/susy/SUSY.csv.gz
  header: false
  label: 0
  split: cluster          # each node gets one k-means cluster: its adversarial part
  stochastic_share: 0.8   # and this share of the rows is dealt at random
  intercept: false        # the paper's model has none
topology: {name: ring}
step: {size: 0.03}
