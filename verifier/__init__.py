"""Audio in, scores out. Knows nothing of calls, accounts, sockets or databases."""
