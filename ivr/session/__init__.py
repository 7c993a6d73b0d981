"""The session manager, which conducts a call without any I/O: it takes events, and returns actions."""

from ivr.session.call import Session

__all__ = ["Session"]
