"""Which of the user's files their own code depends on, and whether those have changed."""
