"""The scaling of the features: pooled over all nodes, or by each node's own rows."""
