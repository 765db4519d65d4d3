"""Before the first round: the graph goes to the ranks, the data is opened, and the parts are put together."""
