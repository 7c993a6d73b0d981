"""Asterisk configuration templates."""
