"""Prompt texts and their 8 kHz recordings."""

import verifier  # noqa: F401 (it turns telemetry off, which must come before `record` imports its libraries)
