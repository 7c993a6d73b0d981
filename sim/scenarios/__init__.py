"""What simulated callers do: ordinary calls, attacks, months of adaptation, and the demo."""
