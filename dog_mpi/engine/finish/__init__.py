"""After the last round: the results come together on rank 0, and are written."""
