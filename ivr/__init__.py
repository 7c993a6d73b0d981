"""The call: session manager, endpointing, policy, account store, and the lines it answers."""
