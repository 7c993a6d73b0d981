"""Measurements of accuracy, speed and load."""
