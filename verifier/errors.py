"""The errors that users are meant to see."""

import importlib
from typing import Any


class DoplineError(Exception):
    """A failure that Dopline foresees. The message names the cause, and is fit to show an operator."""


class InputError(DoplineError, ValueError):
    """Something that a user supplied cannot be used."""


class UnusableTake(InputError):
    def __init__(self, number: int, cause: str) -> None:
        super().__init__(f"take {number} cannot be used: {cause}")
        self.number, self.cause = number, cause


def import_extra(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(f"this needs {error.name}: install Dopline with its '{extra}' extra") from error
