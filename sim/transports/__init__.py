"""The ways of carrying simulated calls: in memory, over AudioSocket, or through a real Asterisk."""
