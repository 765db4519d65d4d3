"""What a run measures. Each recorder has its own state in a checkpoint, and its own section of the results."""
