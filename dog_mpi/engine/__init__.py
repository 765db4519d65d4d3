"""One run: set-up, the round loop, checkpoints and results. It takes a communicator and never exits."""
