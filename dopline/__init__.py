"""Check who is calling by their voice."""
