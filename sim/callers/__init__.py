"""Simulated people, and the lines that they ring on."""
