"""Builds a model from labelled recordings."""
