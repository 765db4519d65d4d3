"""The losses that the nodes suffer."""
