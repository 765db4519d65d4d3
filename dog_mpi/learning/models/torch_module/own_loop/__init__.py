"""The PyTorch side of a user's own training loop."""
