"""The operator's console: pages over the logic that the commands share."""
