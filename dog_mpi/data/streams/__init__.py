"""The samples of one rank's nodes, round by round. There is one kind of stream to a file."""
