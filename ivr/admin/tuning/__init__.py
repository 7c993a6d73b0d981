"""Error rates from an installation's own calls, or from a scores file, at any operating point."""

CALLS, FILE = "calls", "file"  # the sources of a study
