"""Studies beyond a single run: sweeps, reports, projections and the benchmark of exchanges."""
