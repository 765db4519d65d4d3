"""Who talks to whom: graphs, their mixing weights, rho, and which rank hosts which node."""
