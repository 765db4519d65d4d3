# The paper's setting for the spam stream. `python -m dog_mpi fetch spam` says where it is.
nodes: 20
data:
  path: data/spam/spam_data.arff
  positive: spam
  intercept: false   # the paper's model has none
topology: {name: ring}
step: {size: 0.1}
