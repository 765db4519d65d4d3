"""What a run keeps in its folder while it lasts, so that it can be resumed."""
