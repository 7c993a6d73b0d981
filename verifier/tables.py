"""Reads and writes CSV files, as spreadsheets save and open them."""

import csv
import io
import itertools
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TextIO

from verifier.errors import InputError
from verifier.files import replacing
from verifier.rows import Row

LARGEST_TABLE = 1 << 30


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
    with replacing(path) as partial, partial.open("w", newline="", encoding="utf-8") as file:
        write_rows(file, headings, rows)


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
