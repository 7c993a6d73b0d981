"""Scoring recorded trials, and reporting their error rates."""
