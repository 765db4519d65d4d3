"""What the ranks need when a user's own loop, and not the engine, decides what happens next."""
