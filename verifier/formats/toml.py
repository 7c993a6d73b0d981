"""Reading the TOML files that users write."""

import re
import tomllib
from pathlib import Path
from typing import Any

from verifier.errors import InputError

_LARGEST = 1 << 20
# tomllib's time and memory grow with the square of a dotted key's parts.
_MOST_KEY_PARTS = 32
_KEY_PART = r"""[A-Za-z0-9_-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+'"""
_LONG_KEY = re.compile(rf"(?:\.[ \t]*+(?:{_KEY_PART})[ \t]*+){{{_MOST_KEY_PARTS}}}")


def read_toml(path: Path, if_missing: str) -> dict[str, Any]:
    """`if_missing` tells the user what to do if there is no such file."""
    try:
        with path.open("rb") as file:
            data = file.read(_LARGEST + 1)
    except FileNotFoundError:
        raise InputError(f"{path}: no such file. {if_missing}") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    if len(data) > _LARGEST:
        raise InputError(f"{path}: larger than the limit of 1 MiB")
    try:
        text = data.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
        if not (long_key := _LONG_KEY.search(text)):
            return tomllib.loads(text)
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid TOML: {error}") from error
    line = text.count("\n", 0, long_key.start()) + 1
    raise InputError(f"{path}: line {line} has a dotted key of more than the limit of {_MOST_KEY_PARTS} parts")
