"""The report's figures, and how they look."""
