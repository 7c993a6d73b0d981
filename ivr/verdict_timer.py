"""How long a caller waited for the verdict, from the detected end of their last digit."""

from ivr.actions import Action, Decided, Heard, SpeechEnded
from verifier.answer import Check
from verifier.audio import Seconds


class VerdictTimer:
    def __init__(self) -> None:
        self.delay: Seconds | None = None  # stays None unless a digit decided the call
        self._speech_ended_at: Seconds = 0
        self._last_turn_matched = False

    def observe(self, action: Action, now: Seconds) -> None:
        """Takes a call's actions for as long as its caller is there."""
        if isinstance(action, SpeechEnded):
            self._speech_ended_at = now
        elif isinstance(action, Heard):
            self._last_turn_matched = action.check is Check.MATCH
        elif isinstance(action, Decided) and self._last_turn_matched and action.outcome.score is not None:
            self.delay = now - self._speech_ended_at
