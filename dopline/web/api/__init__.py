"""The HTTP API. docs/api.md describes it."""

from dopline.web.api.app import mount_api
from dopline.web.api.gate import bearer_token

__all__ = ["bearer_token", "mount_api"]
