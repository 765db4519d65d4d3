"""`bench`: the time of an exchange alone, on a config's graph and ranks, for each transport and size of message."""
