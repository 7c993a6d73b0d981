from __future__ import annotations

import argparse
import os
from contextlib import AbstractAsyncContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from dopline.commands.common import add_config
from verifier.errors import InputError

if TYPE_CHECKING:
    from ivr.softphone.messages import Number
    from ivr.softphone.sound_card import SoundCard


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

    from ivr.softphone.sound_card import SoundCard

    with SoundCard() as card:
        if args.devices:
            _list_devices(card)
        else:
            asyncio.run(_use_phone(card, args))
    return 0


def _list_devices(card: SoundCard) -> None:
    from dopline.commands.common import table

    rows = [
        {**vars(device), "has": " and ".join(way for way, count in device.channels.items() if count)}
        for device in card.devices()
    ]
    print(table(rows, ("number", "name", "has", "rate")) or "PortAudio finds no audio devices.")


async def _use_phone(card: SoundCard, args: argparse.Namespace) -> None:
    from dopline.phone.panel import Panel
    from ivr.results import check_account_name

    microphone, speaker = card.choose("input", args.input), card.choose("output", args.output)
    account = args.account and check_account_name(args.account)
    print(f"Microphone: {microphone.name}. Speaker: {speaker.name}. Headphones work best.", flush=True)
    server, is_scratch = _choose_server(args)
    async with server as number:
        if not is_scratch:
            print(f"Calls go to the server at {number.url}, and count as any others do.")
        await Panel(card, microphone, speaker, number, account, args.policy, is_scratch).run()


def _choose_server(args: argparse.Namespace) -> tuple[AbstractAsyncContextManager[Number], bool]:
    from dopline.phone.numbers import administrators_number, is_running, remote_number, scratch_number
    from ivr.config import CONFIG_NAME, read_config

    if args.server:
        if not (token := os.environ.get("DOPLINE_TOKEN", "").strip()):
            raise InputError("--server needs an administrator's token in DOPLINE_TOKEN; see `dopline tokens`")
        return nullcontext(remote_number(args.server, token)), False
    is_named = args.config != Path(CONFIG_NAME)
    if not args.scratch and (is_named or args.config.exists()) and is_running(config := read_config(args.config)):
        return administrators_number(config), False
    return scratch_number(), True
