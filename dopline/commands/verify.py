import argparse
from dataclasses import asdict
from pathlib import Path

from dopline.commands.common import add_channel, add_config, add_json, show

NOT_ACCEPTED = 1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("account", metavar="ACCOUNT")
    parser.add_argument("recording", type=Path, metavar="FILE")
    parser.add_argument(
        "-d",
        "--digits",
        help='those that the speaker was asked for, such as "0 4 7 1 9 3"; without them, gmm and smm take any speech',
    )
    parser.add_argument("--policy", default="", metavar="NAME", help="a named policy, in place of the default")
    add_channel(parser)
    add_config(parser)
    add_json(parser)
    parser.epilog = "Exits 0 only on accept. Other decisions count towards the account's lock; a refused file does not."


def run(args: argparse.Namespace) -> int:
    from dopline.installation import Installation
    from ivr.recordings.direct import LONGEST_ATTEMPT
    from verifier.asr.free_speech import FreeSpeech
    from verifier.audio.files import Recording
    from verifier.types import Take

    samples = Recording(args.recording, channel=args.channel).read(LONGEST_ATTEMPT)
    take = FreeSpeech(samples) if args.digits is None else Take(samples, args.digits)
    with Installation(args.config) as installation:
        verdict = installation.verify(args.account, take, policy=args.policy)
    score = "" if verdict.score is None else f"  score {verdict.score:.1f}"
    heard = f"  heard {' '.join(verdict.heard)}" if verdict.heard else ""
    show((asdict(verdict), f"{verdict.decision}{score}{heard}"), args)
    return 0 if verdict else NOT_ACCEPTED
