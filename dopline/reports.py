"""What a command prints: JSON, or text for people."""

import argparse
import json
import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

Report = tuple[Any, str]  # for --json, and for people
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f]")  # which a terminal would obey


def show(report: Report, args: argparse.Namespace) -> int:
    print(json.dumps(report[0], default=cell) if args.json else report[1])
    return 0


def cell(value: object) -> str:
    if isinstance(value, datetime):
        return value.isoformat(timespec="seconds")
    if isinstance(value, float):
        return f"{value:.1f}"
    return "-" if value in (None, "") else _CONTROLS.sub(lambda control: repr(control[0])[1:-1], str(value))


def facts(values: Mapping[str, Any]) -> str:
    """The plain values, one a line."""
    return "\n".join(f"{name:18}{cell(value)}" for name, value in values.items() if not isinstance(value, list | dict))


def table(rows: Sequence[Mapping[str, Any]], columns: Sequence[str]) -> str:
    if not rows:
        return ""
    lines = [[name.upper() for name in columns], *([cell(row[name]) for name in columns] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
