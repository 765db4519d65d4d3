data:
  path: monday/site-{node}.csv   # each site's own file, numbered from 0
  label: occupied                # the column to predict
  time: time                     # the column of time stamps
  tick: 5min                     # the length of a round
algorithm: auto                  # it needs no step size
topology: complete               # every site talks to every other
