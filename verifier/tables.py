"""The CSV files that list recordings."""

import csv
import io
import itertools
import math
import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from verifier.audio import Samples, Seconds, read_audio
from verifier.errors import InputError

LARGEST_TABLE = 1 << 30


def parse_digits(text: str) -> str:
    """ "047", "0 4 7" and "0-4-7" are all "047"."""
    if not re.fullmatch(r"\s*[0-9](?:[\s-]*[0-9])*\s*", text):
        raise InputError(f"{text!r} is not a list of digits such as '0 4 7'")
    return re.sub(r"[\s-]", "", text)


@dataclass(frozen=True)
class Recording:
    """A file, or part of one."""

    path: Path
    start: Seconds | None = None
    end: Seconds | None = None
    channel: int | None = None

    def read(self) -> Samples:
        return read_audio(self.path, self.start, self.end, self.channel)


@dataclass(frozen=True)
class Row:
    table: Path
    line: int
    cells: dict[str, str]  # by column name in lower case
    headings: Sequence[str]  # the names as the file has them
    delimiter: str = ","

    def error(self, message: str) -> InputError:
        return InputError(f"{self.table}, line {self.line}: {message}")

    def lost_zeros(self, heard: str) -> InputError | None:
        """An error, if the recording starts with a 0 that a spreadsheet seems to have taken off the digits."""
        written = self.get("digits")
        if not (written.isdecimal() and written[0] != "0" and heard.startswith("0") and len(heard) > len(written)):
            return None
        return self.error(
            f"digits is {written}, but {' '.join(heard)} was heard. If a spreadsheet dropped a leading 0, "
            "write the digits with spaces between them"
        )

    def get(self, column: str) -> str:
        return self.cells.get(column, "").strip()

    def text(self, column: str) -> str:
        if not self.get(column):
            raise self.error(f"{column} is empty")
        return self.get(column)

    def number(self, column: str) -> float | None:
        if not self.get(column):
            return None
        written = self.get(column).replace("−", "-")
        # Spreadsheets put semicolons between values where the comma is the decimal sign. Elsewhere 1,250 is unclear.
        if self.delimiter == ";" or not re.fullmatch(r"[+-]?[1-9][0-9]{0,2},[0-9]{3}", written):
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
        path = self.table.parent / self.text("path").replace("\\", "/")
        return Recording(path, start, end, None if channel is None else int(channel))

    def samples(self) -> Samples:
        recording = self.recording()
        try:
            return recording.read()
        except InputError as error:
            raise self.error(str(error)) from error


def read_table(path: Path, columns: Sequence[str], skip: Callable[[InputError], None] | None = None) -> list[Row]:
    """The rows under the first line that names all of `columns`. Column names come back in lower case.

    A row with too many values is an error, which is given to `skip` if there is one.
    """
    try:
        if path.stat().st_size > LARGEST_TABLE:
            raise InputError(f"{path}: larger than the limit of 1 GiB; split it")
        text = path.read_text("utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text; save it as 'CSV UTF-8'") from error
    header_line, delimiter, names = _find_header(path, text, columns)
    header, headings = [name.lower() for name in names], [name for name in names if name]
    body = itertools.islice(io.StringIO(text), header_line, None)
    # Strictly, or a quote that is never closed would swallow every later row.
    reader = csv.reader(body, delimiter=delimiter, skipinitialspace=True, strict=True)
    rows, next_line = [], header_line + 1
    try:
        for cells in reader:
            line, next_line = next_line, header_line + reader.line_num + 1
            if not "".join(cells).strip():
                continue
            cells += [""] * (len(header) - len(cells))
            named = {name: cell for name, cell in zip(header, cells, strict=False) if name}
            row = Row(path, line, named, headings, delimiter)
            if not "".join(cells[len(header) :]).strip():
                rows.append(row)
                continue
            fault = row.error(f"{len(cells)} values under {len(header)} column names")
            if skip is None:
                raise fault
            skip(fault)
    except csv.Error as error:
        raise InputError(f"{path}, line {next_line}: {error}; check its quotes") from error
    if not rows:
        raise InputError(f"{path}: no rows under the column names")
    return rows


def write_table(path: Path, headings: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """All or nothing."""
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with partial.open("w", newline="", encoding="utf-8") as file:
            write_rows(file, headings, rows)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_rows(file: TextIO, headings: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    csv.writer(file).writerows(map(_as_text, row) for row in itertools.chain([headings], rows))


def _as_text(cell: object) -> object:
    is_formula = isinstance(cell, str) and re.match(r"\s*(?![+-][0-9.]+\s*$)[=+@-]", cell)
    return f"'{cell}" if is_formula else cell


def _find_header(path: Path, text: str, columns: Sequence[str]) -> tuple[int, str, list[str]]:
    if not text.strip():
        raise InputError(f"{path}: is empty")
    missing = list(columns)
    for number, line in enumerate(text[:65536].split("\n")[:20], 1):
        for delimiter in ",;\t|":
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            header = [cell.strip().lower() for cell in cells]
            missing = min(missing, [name for name in columns if name not in header], key=len)
            if not missing:
                if repeated := [name for name in header if name and header.count(name) > 1]:
                    raise InputError(f"{path}, line {number}: two columns are named {repeated[0]!r}")
                return number, delimiter, [cell.strip() for cell in cells]
    raise InputError(f"{path}: no line names the columns {', '.join(columns)}; missing: {', '.join(missing)}")
