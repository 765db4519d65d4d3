# The paper's setting for usenet2, a text stream whose concept drifts. `python -m dog_mpi fetch usenet2` says where it is.
nodes: 20
data:
  path: data/usenet/usenet2.arff
  intercept: false   # the paper's model has none
topology: {name: ring}
step: {size: 0.1}
# The curves of the authors' draft need these instead. Scoring after the update flatters the loss.
# step: {size: 31.622776601683793, schedule: inverse-sqrt}
# scoring: after-update
