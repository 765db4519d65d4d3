"""Losses, step sizes and algorithms."""
