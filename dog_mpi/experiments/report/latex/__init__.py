"""Tables as LaTeX, which needs only packages that every installation has."""
