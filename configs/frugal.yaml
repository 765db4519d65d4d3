# What DOG on a ring gains over learning alone, for a twenty-fourth of its bytes (docs/comparison.md).
algorithm: {name: dog-atc}                 # sends the model after its step, so news travels a round sooner
topology: {name: one-peer-exponential}     # one message instead of two, to ever more distant nodes
gossip: {codec: float16, every: 3}
