"""Simulated callers, lines, a test PBX and benchmarks."""
