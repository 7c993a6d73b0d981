"""What an operator does to an installation: setting it up, checking it, exporting from it and tuning it."""
