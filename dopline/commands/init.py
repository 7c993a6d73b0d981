import argparse
from pathlib import Path

from dopline.commands.common import add_config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", type=Path, metavar="FOLDER", help="short for --config FOLDER/dopline.toml")
    add_config(parser)
    parser.epilog = (
        "Run it again after changing [server] or [ami]: it rewrites the subroutines and the manager user, "
        "and never touches your settings, key, accounts or edited examples."
    )


def run(args: argparse.Namespace) -> int:
    from ivr.admin.setup import ASTERISK_FOLDER, EXAMPLES, MANAGER, SUBROUTINES, set_up
    from ivr.config import CONFIG_NAME

    config = (args.folder / CONFIG_NAME if args.folder else args.config).absolute()
    for file in set_up(config):
        print(f"{'wrote' if file.written else 'kept '} {file.path}")
    print(
        f"""
Next, in {config.parent}:
  1. Back up the key. Without it, the database cannot be read.
  2. Copy {ASTERISK_FOLDER}/*.conf to Asterisk's configuration folder, readable by Asterisk's user.
  3. Add these lines to Asterisk's own files, and then run: asterisk -rx "core reload"
       manager.conf     under [general]            enabled = yes
                                                   bindaddr = 127.0.0.1
                        at the end                 #include {MANAGER}
       extensions.conf  atop your phone's context  include => dopline-example-callers
                        at the end                 #include {SUBROUTINES}
                                                   #include {EXAMPLES[0]}
       queues.conf      at the end                 #include {EXAMPLES[1]}
  4. dopline doctor            says what is still wrong
  5. dopline users add NAME    gives you a login to the console
  6. dopline serve"""
    )
    return 0
