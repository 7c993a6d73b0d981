"""The HTTP API. docs/api.md describes it."""

from dopline.api.app import mount_api
from dopline.api.gate import bearer_token

__all__ = ["bearer_token", "mount_api"]
