# One file at each site. A rank opens only its own nodes' files, which need exist only on its host.
data:
  path: site-{node}.csv            # numbered from 0
  label: outcome
  classes: [healthy, ill]          # words are declared, so that no site has to send its own
  positive: ill
  categories:
    smoker: [never, former, current]
  drop: [patient]
  missing: mean
step: {size: 0.05}
