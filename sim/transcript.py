"""A simulated call, written out to be read."""

import textwrap
from collections.abc import Iterator

from ivr.actions import Decided, Heard, Play, Question, Scored
from sim.caller import Caller
from verifier.answer import Check
from verifier.audio import Seconds
from verifier.decision import Decision

_WIDTH = 100
_DECISIONS = {Decision.ACCEPT: "accept", Decision.UNSURE: "ask for more", Decision.REJECT: "reject"}


def describe_call(caller: Caller) -> Iterator[str]:
    scored = [action for _, action in caller.transcript if isinstance(action, Scored)]
    digit_scores = iter(scored[-1].digit_scores if scored else ())
    for at, action in caller.transcript:
        if isinstance(action, Play):
            yield _line(at, "Dopline", " ".join(action.digits) or action.text)
            if action.asks not in (None, Question.DIGITS) and (keys := caller.keys.get(action.asks)):
                yield _line(at + action.duration, "caller", f"presses {keys}")
        elif isinstance(action, Heard) and action.check is Check.MATCH:
            scores = " ".join(f"{score:+.1f}" for _, score in zip(action.heard, digit_scores, strict=False))
            yield _line(at, "caller", f"{' '.join(action.heard):<12}{'score ' if scores else ''}{scores}")
        elif isinstance(action, Heard):
            yield _line(at, "caller", f"{' '.join(action.heard) or '...':<12}({action.check})")
        elif isinstance(action, Scored):
            count = len(action.digit_scores)
            yield _line(at, "", f"score over {count} digits {action.score:+.1f}: {_DECISIONS[action.decision]}")
        elif isinstance(action, Decided):
            outcome = action.outcome
            yield _line(at, "dialplan", f"{outcome.result.upper()} ({outcome.reason}), account {outcome.account}")


def _line(at: Seconds, who: str, text: str) -> str:
    start = f"  {int(at // 60)}:{at % 60:04.1f}  {who:<10}"
    return textwrap.fill(text, _WIDTH, initial_indent=start, subsequent_indent=" " * len(start))
