import argparse
import sys

from dopline.commands.common import add_config, between
from ivr.service.logs import FORMATS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser)
    parser.add_argument(
        "--workers", type=between(1, 256), default=1, metavar="N", help="processes that answer calls (default: 1)"
    )
    parser.add_argument("--log", choices=FORMATS, help="the log's form (default: text on a terminal, or else json)")


def run(args: argparse.Namespace) -> int:
    from dopline.web.app import make_app
    from ivr.config import read_config
    from ivr.service.main import serve

    serve(read_config(args.config), make_app, args.workers, args.log or ("text" if sys.stderr.isatty() else "json"))
    return 0
