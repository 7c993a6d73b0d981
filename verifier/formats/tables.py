"""CSV files, as spreadsheets save and open them, and what their cells mean."""

import csv
import io
import itertools
import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from verifier.audio import Samples
from verifier.audio.files import Recording
from verifier.errors import InputError
from verifier.formats.atomic import replacing
from verifier.types import parse_digits

LARGEST_TABLE = 1 << 30
MOST_COLUMNS = 1000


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


def read_table(
    path: Path,
    columns: Sequence[str],
    skip: Callable[[InputError], None] | None = None,
    known: Mapping[str, str] | None = None,
) -> list[Row]:
    """The rows under the first line that names all of `columns`, which are as `column_name` gives them.

    A row with too many values is an error, which is given to `skip` if there is one. `known` gives every column that
    may hold a value, with a pattern for its other names, or "" if it is to be ignored.
    """
    try:
        if path.stat().st_size > LARGEST_TABLE:
            raise InputError(f"{path}: larger than the limit of 1 GiB; split it")
        text = path.read_text("utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text; save it as 'CSV UTF-8'") from error
    header_line, delimiter, headings, names = _find_header(path, text, columns, known or {})
    header = Header(path, delimiter, headings, {name: place for place, name in enumerate(names) if name})
    body = itertools.islice(io.StringIO(text), header_line, None)
    # Strictly, or a quote that is never closed would swallow every later row.
    reader = csv.reader(body, delimiter=delimiter, skipinitialspace=True, strict=True)
    rows = []
    next_line = header_line + 1
    try:
        for cells in reader:
            line, next_line = next_line, header_line + reader.line_num + 1
            if not "".join(cells).strip():
                continue
            row = Row(header, line, cells)
            if not "".join(cells[len(names) :]).strip():
                rows.append(row)
                continue
            fault = row.error(f"{len(cells)} values under {len(names)} column names")
            if skip is None:
                raise fault
            skip(fault)
    except csv.Error as error:
        raise InputError(f"{path}, line {next_line}: {error}; check its quotes") from error
    if not rows:
        raise InputError(f"{path}: no rows under the column names")
    if known is not None:
        filled = {place for row in rows for place, cell in enumerate(row.values) if cell.strip()}
        if unknown := [headings[place] for place in sorted(filled) if names[place] not in known]:
            raise InputError(
                f"{path}, line {header_line}: the column {unknown[0]!r} is not known. Give it one of the names "
                f"{', '.join(known)}; or, if it does not matter, add --ignore-column {unknown[0]!r}"
            )
    return rows


def column_name(heading: str) -> str:
    """ "Consent Date", "consent-date" and "CONSENT_DATE:" are all "consent_date"."""
    return re.sub(r"[\s_.:?*()-]+", "_", heading.lower()).strip("_")


def write_table(path: Path, headings: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """Writes a CSV file, whole or not at all."""
    with replacing(path) as partial, partial.open("w", newline="", encoding="utf-8") as file:
        write_rows(file, headings, rows)


def write_rows(file: TextIO, headings: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    csv.writer(file).writerows(map(_as_text, row) for row in itertools.chain([headings], rows))


def _as_text(cell: object) -> object:
    is_formula = isinstance(cell, str) and re.match(r"\s*(?![+-][0-9.]+\s*$)[=+@-]", cell)
    return f"'{cell}" if is_formula else cell


def _find_header(
    path: Path, text: str, columns: Sequence[str], known: Mapping[str, str]
) -> tuple[int, str, list[str], list[str]]:
    """Its line, its delimiter, its headings as they are written, and the columns' names."""
    if not text.strip():
        raise InputError(f"{path}: is empty")
    missing = list(columns)
    for number, line in enumerate(text[:65536].split("\n")[:20], 1):
        for delimiter in ",;\t|":
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            if len(cells) > MOST_COLUMNS and "".join(cells[MOST_COLUMNS:]).strip():
                raise InputError(f"{path}, line {number}: over the limit of {MOST_COLUMNS} columns")
            headings = [cell.strip() for cell in cells[:MOST_COLUMNS]]
            names = _names(headings, known)
            missing = min(missing, [name for name in columns if name not in names], key=len)
            if not missing:
                if repeated := [name for name in names if name and names.count(name) > 1]:
                    raise InputError(f"{path}, line {number}: two columns are named {repeated[0]!r}")
                return number, delimiter, headings, names
    raise InputError(f"{path}: no line names the columns {', '.join(columns)}; missing: {', '.join(missing)}")


def _names(headings: Sequence[str], known: Mapping[str, str]) -> list[str]:
    """Another name stands for a column only if the table lacks that column's own."""
    names = [column_name(heading) for heading in headings]
    for column, pattern in known.items():
        if pattern and column not in names:
            names = [column if re.fullmatch(pattern, name) and known.get(name) != "" else name for name in names]
    return names
