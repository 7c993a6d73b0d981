"""One row of a table, and what its cells mean."""

import math
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from verifier.answer import parse_digits
from verifier.audio import Samples
from verifier.audio_files import Recording
from verifier.errors import InputError


@dataclass(frozen=True)
class Header:
    """What the rows of a table share."""

    table: Path
    delimiter: str
    headings: Sequence[str]  # as the file has them
    places: Mapping[str, int]  # by column name


@dataclass(frozen=True, slots=True)
class Row:
    header: Header
    line: int
    values: Sequence[str]  # a row may stop before the last column

    @property
    def cells(self) -> dict[str, str]:
        """By column name, as they are written."""
        return {name: self._cell(name) for name in self.header.places}

    @property
    def headings(self) -> list[str]:
        """Those of `cells`, as they are written."""
        return [self.header.headings[place] for place in self.header.places.values()]

    def error(self, message: str) -> InputError:
        return InputError(f"{self.header.table}, line {self.line}: {message}")

    def lost_zeros(self, heard: str) -> InputError | None:
        """An error, if the recording starts with a 0 that a spreadsheet seems to have taken off the digits."""
        written = self.get("digits")
        if not (written.isdecimal() and written[0] != "0" and heard.startswith("0") and len(heard) > len(written)):
            return None
        return self.error(
            f"digits is {written}, but {' '.join(heard)} was heard. If a spreadsheet dropped a leading 0, "
            "write the digits with spaces between them"
        )

    def has(self, column: str) -> bool:
        return column in self.header.places

    def get(self, column: str) -> str:
        return self._cell(column).strip()

    def _cell(self, column: str) -> str:
        place = self.header.places.get(column, len(self.values))
        return self.values[place] if place < len(self.values) else ""

    def account(self) -> str:
        """With its accents composed, so that names which look the same are the same."""
        if re.fullmatch(r"[0-9]([.,][0-9]+E\+?|E\+)[0-9]+", name := self.text("account"), re.IGNORECASE):
            raise self.error(
                f"account {name} is a number that a spreadsheet has rounded; export the table again, "
                "with that column as text"
            )
        return unicodedata.normalize("NFC", name)

    def text(self, column: str) -> str:
        if not self.get(column):
            raise self.error(f"{column} is empty")
        return self.get(column)

    def number(self, column: str) -> float | None:
        if not self.get(column):
            return None
        written = self.get(column).replace("−", "-")
        # Spreadsheets put semicolons between values where the comma is the decimal sign. Elsewhere 1,250 is unclear.
        if self.header.delimiter == ";" or not re.fullmatch(r"[+-]?[1-9][0-9]{0,2},[0-9]{3}", written):
            written = written.replace(",", ".")
        try:
            value = float(written)
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise self.error(f"{column} {self.get(column)!r} is not a number such as 1.25")
        return value

    def digits(self) -> str:
        try:
            return parse_digits(self.get("digits"))
        except InputError as error:
            raise self.error(str(error)) from error

    def recording(self) -> Recording:
        start, end, channel = self.number("start"), self.number("end"), self.number("channel")
        if (start or 0) < 0 or (end is not None and end <= (start or 0)):
            raise self.error("need 0 <= start < end, in seconds")
        if channel is not None and not channel.is_integer():
            raise self.error(f"channel must be 1 for the left or 2 for the right, not {self.get('channel')}")
        path = self.header.table.parent / self.text("path").replace("\\", "/")
        return Recording(path, start, end, None if channel is None else int(channel))

    def samples(self) -> Samples:
        recording = self.recording()
        try:
            return recording.read()
        except InputError as error:
            raise self.error(str(error)) from error
