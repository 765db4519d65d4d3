"""The models' scores on held-out rows: at the end, and over the rounds."""
