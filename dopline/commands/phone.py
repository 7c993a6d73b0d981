import argparse
from contextlib import closing

from dopline.commands.common import add_config, table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--devices", action="store_true", help="list the microphones and speakers, and stop")
    add("--input", metavar="DEVICE", help="the microphone, by number or part of its name (default: the system's)")
    add("--output", metavar="DEVICE", help="the speaker, likewise")
    add("--account", default="", help="the account to claim (default: key it in, as a caller would)")
    add("--policy", default="", metavar="NAME", help="the policy for each verification")
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--server", metavar="URL", help="ring this server, with the token in $DOPLINE_TOKEN")
    where.add_argument("--scratch", action="store_true", help="start a scratch server even if yours is running")
    add_config(parser)


def run(args: argparse.Namespace) -> int:
    import asyncio

    from dopline.phone import use_phone
    from ivr.softphone.sound_card import SoundCard

    with closing(SoundCard()) as card:
        if args.devices:
            rows = [
                {**vars(device), "has": " and ".join(way for way, count in device.channels.items() if count)}
                for device in card.devices()
            ]
            print(table(rows, ("number", "name", "has", "rate")) or "PortAudio finds no audio devices.")
        else:
            asyncio.run(use_phone(card, args))
    return 0
