"""Keeping a store sound: expiry, backups, finding damage, and rotating its key."""
