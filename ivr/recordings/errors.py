from ivr.results import Outcome
from verifier.errors import InputError


class Refused(InputError):
    """No challenge is given. The refusal is on record as a call."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome.reason)
        self.outcome = outcome
