"""From the user's files to shards: rows that are grouped by node, and stored for fast reading."""
