import argparse
import logging

from dopline.options import add_config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser)


def run(args: argparse.Namespace) -> int:
    from ivr.config import read_config
    from ivr.service import serve

    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("ivr").setLevel(logging.INFO)
    serve(read_config(args.config))
    return 0
