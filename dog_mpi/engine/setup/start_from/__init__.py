"""What a run takes over from the `EarlierRun` that it starts from, and how their rows compare."""
