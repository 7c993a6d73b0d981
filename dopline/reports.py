"""What a command prints: JSON, or text for people."""

import argparse
import json
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

Report = tuple[Any, str]  # for --json, and for people


def show(report: Report, args: argparse.Namespace) -> int:
    print(json.dumps(report[0], default=cell) if args.json else report[1])
    return 0


def cell(value: object) -> str:
    if isinstance(value, datetime):
        return value.isoformat(timespec="seconds")
    return f"{value:.1f}" if isinstance(value, float) else "-" if value in (None, "") else str(value)


def facts(values: Mapping[str, Any]) -> str:
    """The plain values, one a line."""
    return "\n".join(f"{name:18}{cell(value)}" for name, value in values.items() if not isinstance(value, list | dict))


def table(rows: Sequence[Mapping[str, Any]], columns: Sequence[str]) -> str:
    if not rows:
        return ""
    lines = [[name.upper() for name in columns], *([cell(row[name]) for name in columns] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
