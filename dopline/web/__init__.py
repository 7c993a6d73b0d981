"""What `dopline serve` offers over HTTP."""
