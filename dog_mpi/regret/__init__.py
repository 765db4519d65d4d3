"""The comparators that regret is measured against, and the paper's bound."""
