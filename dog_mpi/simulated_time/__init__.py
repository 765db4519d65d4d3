"""How long a run would take on the user's own network. docs/simulated-time.md has the rules."""
