import argparse
from pathlib import Path

from dopline.options import add_config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", type=Path, metavar="FOLDER", help="short for --config FOLDER/dopline.toml")
    add_config(parser)
    parser.epilog = (
        "Run it again after changing [server] or [ami]: it rewrites the subroutines and the manager user, "
        "and never touches your settings, key, accounts or edited examples."
    )


def run(args: argparse.Namespace) -> int:
    from ivr.config import CONFIG_NAME
    from ivr.setup import ASTERISK_FOLDER, MANAGER, SUBROUTINES, set_up

    config = args.folder / CONFIG_NAME if args.folder else args.config
    for file in set_up(config):
        print(f"{'wrote' if file.written else 'kept '} {file.path.absolute()}")
    print(
        f"""
Next:
  1. Back up the key. Without it, the database cannot be read.
  2. Copy {config.parent / ASTERISK_FOLDER}/*.conf to Asterisk's configuration folder, readable by Asterisk's user.
  3. Add "#include {SUBROUTINES}" to extensions.conf and "#include {MANAGER}" to manager.conf, and reload.
  4. dopline users add YOUR_NAME --config {config}    (to log in to the console)
  5. dopline serve --config {config}"""
    )
    return 0
