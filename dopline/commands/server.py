"""`init`, `doctor` and `serve`: setting a server up, checking it and running it."""

import argparse
import json
import sys
from dataclasses import asdict
from pathlib import Path

from dopline.commands.common import add_config, add_json, between
from ivr.service.logs import FORMATS

NEEDS_FIXING = 1


def declare_init(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", type=Path, metavar="FOLDER", help="short for --config FOLDER/dopline.toml")
    add_config(parser)
    parser.epilog = (
        "Run it again after changing [server] or [ami]: it rewrites the subroutines and the manager user, "
        "and never touches your settings, key, accounts or edited examples."
    )
    parser.set_defaults(run=_init)


def _init(args: argparse.Namespace) -> int:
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


def declare_doctor(parser: argparse.ArgumentParser) -> None:
    add_config(parser)
    add_json(parser)
    parser.epilog = "Exits 1 if any check fails. It may run beside `dopline serve`."
    parser.set_defaults(run=_doctor)


def _doctor(args: argparse.Namespace) -> int:
    from ivr.admin.doctor import Status, examine

    findings = []
    for finding in examine(args.config):
        findings.append(finding)
        if not args.json:
            fix = f"\n{'':23}Fix: {finding.fix}" if finding.fix else ""
            print(f"{finding.status:<8}{finding.check:<15}{finding.detail}{fix}", flush=True)
    if args.json:
        print(json.dumps([asdict(finding) for finding in findings]))
    return NEEDS_FIXING if any(finding.status is Status.FAILED for finding in findings) else 0


def declare_serve(parser: argparse.ArgumentParser) -> None:
    add_config(parser)
    parser.add_argument(
        "--workers", type=between(1, 256), default=1, metavar="N", help="processes that answer calls (default: 1)"
    )
    parser.add_argument("--log", choices=FORMATS, help="the log's form (default: text on a terminal, or else json)")
    parser.set_defaults(run=_serve)


def _serve(args: argparse.Namespace) -> int:
    from dopline.web.app import make_app
    from ivr.config import read_config
    from ivr.service.main import serve

    serve(read_config(args.config), make_app, args.workers, args.log or ("text" if sys.stderr.isatty() else "json"))
    return 0
