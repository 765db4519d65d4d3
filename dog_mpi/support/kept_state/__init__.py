"""What a user's rule or attack keeps between its calls."""
