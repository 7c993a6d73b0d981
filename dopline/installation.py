"""An installation's accounts, for programs."""

import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Self

from ivr.admin.setup import open_store, set_up
from ivr.config import CONFIG_NAME, read_config
from ivr.recordings.direct import Verdict, enrol_recordings, verify_recording
from ivr.results import check_account_name
from ivr.store import Consent, Standing
from verifier.engine import Verifier
from verifier.errors import InputError
from verifier.types import Take


class Installation:
    """The store, model and policy that a configuration file names. It may be used while `dopline serve` runs."""

    def __init__(self, config: str | os.PathLike[str] = CONFIG_NAME) -> None:
        self.config = read_config(Path(config))
        self.store = open_store(self.config)

    @classmethod
    def create(cls, folder: str | os.PathLike[str]) -> Self:
        """As `dopline init FOLDER`: what is there already is kept."""
        set_up(Path(folder, CONFIG_NAME))
        return cls(Path(folder, CONFIG_NAME))

    @property
    def verifier(self) -> Verifier:
        return self.store.local_model.apply(self._configured_verifier)

    @verifier.setter
    def verifier(self, loaded: Verifier) -> None:
        self._configured_verifier = loaded

    @cached_property
    def _configured_verifier(self) -> Verifier:
        return self.config.verifier.load()

    def enrol(self, account: str, takes: Sequence[Take], *, consent: str | Consent = "", replace: bool = False) -> None:
        """`consent` is the wording that the speaker agreed to. An enrolled account needs `replace`.

        Takes of more than one voice, or of one that is watched or is unlike the one that it replaces, are held for
        approval, with an InputError.
        """
        if not replace and self.store.attempts.standing(check_account_name(account)) is not Standing.NOT_ENROLLED:
            raise InputError(f"account {account!r} is enrolled already; to change its voice, ask to replace it")
        enrol_recordings(self.verifier, self.store, account, takes, consent)

    def verify(self, account: str, take: Take, *, policy: str = "") -> Verdict:
        """`take.digits` are those that the speaker was asked for. Anything but an accept counts towards the lock."""
        return verify_recording(self.verifier, self.store, account, take, self.config.call, policy)

    def close(self) -> None:
        self.store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
