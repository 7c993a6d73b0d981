import argparse
import json
from dataclasses import asdict

from dopline.commands.common import add_config, add_json

NEEDS_FIXING = 1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser)
    add_json(parser)
    parser.epilog = "Exits 1 if any check fails. It may run beside `dopline serve`."


def run(args: argparse.Namespace) -> int:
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
