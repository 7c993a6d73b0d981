"""Prompt texts and their 8 kHz recordings."""
