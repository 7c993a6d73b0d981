"""What passes over a softphone's WebSocket. docs/api.md describes it.

Binary messages are 8 kHz s16le: the microphone one way, and whole prompts the other. Text messages are JSON.
"""

import json
import math
import uuid
from dataclasses import asdict, dataclass

from ivr.results import CallRequest, Purpose, check_account_name, explain
from ivr.session.actions import Action, Decided, Heard, Play, Scored, StopPlaying
from verifier.errors import InputError

PATH = "/phone/line"
KEYS = frozenset("0123456789*#")

Payload = bytes | str  # of one WebSocket message


@dataclass(frozen=True)
class Dialling:
    """A softphone's first message: what a dialplan would say of the call."""

    purpose: str = Purpose.VERIFY
    account: str = ""
    vouched: bool = False
    policy: str = ""

    def as_message(self) -> str:
        return json.dumps(asdict(self))


def read_dialling(message: Payload) -> CallRequest:
    try:
        dialling = Dialling(**json.loads(message))
        purpose = Purpose(dialling.purpose)
        if not (isinstance(dialling.vouched, bool) and isinstance(dialling.policy, str)):
            raise TypeError
    except (TypeError, ValueError, RecursionError):
        raise InputError("a call starts with JSON that gives its purpose, account, vouched and policy") from None
    account = check_account_name(dialling.account) if dialling.account != "" or dialling.vouched else ""
    return CallRequest(str(uuid.uuid4()), purpose, account, dialling.vouched, policy=dialling.policy)


def note(kind: str, **fields: object) -> str:
    return json.dumps({"kind": kind, **fields})


def describe(action: Action) -> list[Payload]:
    """What the softphone is told of an action. A prompt replaces any that is playing, so an empty one stops it."""
    if isinstance(action, Play):
        return [action.pcm, note("prompt", text=action.text, asks=action.asks, digits=action.digits)]
    if isinstance(action, StopPlaying):
        return [b""]
    if isinstance(action, Heard):
        return [note("heard", **asdict(action))]
    if isinstance(action, Scored) and math.isfinite(action.score):
        return [note("scored", decision=action.decision, score=action.score, digits=len(action.digit_scores))]
    if isinstance(action, Decided):
        return [note("decided", **asdict(action.outcome), why=explain(action.outcome.reason))]
    return []
