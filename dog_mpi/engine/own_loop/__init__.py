"""A run whose loop is the user's. `run` has its parts, and `rounds` plays them."""
