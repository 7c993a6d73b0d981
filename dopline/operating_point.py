"""Options that move an operating point."""

import argparse
from dataclasses import fields, replace

from verifier.decision import OperatingPoint


def add_operating_point(parser: argparse.ArgumentParser) -> None:
    def rate(text: str) -> float:
        return float(f"{text[:-1]}e-2" if text.endswith("%") else text)

    parser.add_argument("--false-accept-rate", type=rate, metavar="RATE", help="for each call, as 0.001 or 0.1%%")
    parser.add_argument("--min-digits", type=int, metavar="N", help="digits before the first verdict")
    parser.add_argument("--max-digits", type=int, metavar="N", help="the most that a doubtful caller is asked for")


def changed_point(point: OperatingPoint, args: argparse.Namespace) -> OperatingPoint:
    given = {each.name: getattr(args, each.name) for each in fields(point)}
    return replace(point, **{name: value for name, value in given.items() if value is not None})
