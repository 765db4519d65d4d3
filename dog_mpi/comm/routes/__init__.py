"""The ways in which a channel's values reach other nodes. A route counts what it carries."""
