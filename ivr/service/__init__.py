"""`dopline serve`: its processes, and what it reports about them."""
