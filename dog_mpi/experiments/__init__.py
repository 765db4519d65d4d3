"""Studies made of many runs: sweeps, reports and projections."""
