"""What happens in one round, for runs and for `Learner`."""
