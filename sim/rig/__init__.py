"""Real programs and stand-ins, started for a simulation or a test."""
