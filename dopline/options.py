"""Options that several commands share."""

import argparse
import os
from pathlib import Path


def add_config(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-c",
        "--config",
        type=Path,
        default=os.environ.get("DOPLINE_CONFIG") or "dopline.toml",
        metavar="FILE",
        help="the installation's settings (default: $DOPLINE_CONFIG, or dopline.toml)",
    )


def add_channel(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--channel", type=int, metavar="N", help="the caller's side of a stereo recording; 1 is the left"
    )


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
