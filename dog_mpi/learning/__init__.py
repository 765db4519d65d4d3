"""The mathematics of learning: models, losses, steps, domains, privacy noise and algorithms."""
