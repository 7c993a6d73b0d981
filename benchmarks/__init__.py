"""Commands that only the project's own figures and fitted numbers need. They are not in the wheel."""
