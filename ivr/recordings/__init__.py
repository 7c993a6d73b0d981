"""Enrolment and verification from recordings, by the steps that calls take."""
