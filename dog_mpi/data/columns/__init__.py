"""What a table's columns mean: features, labels, times, and how they are scaled."""
