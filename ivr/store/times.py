"""The tables hold times as seconds since 1970."""

from datetime import UTC, datetime


def as_datetime(timestamp: float) -> datetime:
    return datetime.fromtimestamp(timestamp, UTC)


def as_datetime_or_none(timestamp: float | None) -> datetime | None:
    return None if timestamp is None else as_datetime(timestamp)
