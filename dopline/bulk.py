"""Enrols every account in a table. A bad row is reported, and the rest go on."""

import dataclasses
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from dopline.installation import Installation
from ivr.store import Consent, Standing, check_account_name
from verifier.answer import Take
from verifier.audio import LONGEST_RECORDING, SAMPLE_RATE
from verifier.errors import InputError
from verifier.rows import Row
from verifier.tables import read_table
from verifier.training.progress import progress

_SHORTEST_WORDING = 12  # so that "yes" or "no" is not taken for one


@dataclass
class BulkEnrolment:
    installation: Installation
    report: Callable[[InputError], None]
    wording: str = ""  # for a table with no consent column
    replace: bool = False
    enrolled: list[str] = field(default_factory=list)
    already_enrolled: list[str] = field(default_factory=list)
    failed: list[str] = field(default_factory=list)

    def run(self, table: Path) -> None:
        rows = list(map(_with_plain_headings, read_table(table, ["account", "path", "digits"], self.report)))
        if ("consent" in rows[0].cells) == bool(self.wording):
            raise InputError(f"{table}: give the wording that was agreed to, in either a consent column or --consent")
        by_account: dict[str, list[Row]] = defaultdict(list)
        for row in rows:
            try:
                by_account[check_account_name(row.get("account"))].append(row)
            except InputError as error:
                self.report(row.error(str(error)))
        for account in progress(by_account, "accounts"):
            try:
                self._enrol(account, by_account[account])
            except InputError as error:
                self.failed.append(account)
                self.report(error)

    def _enrol(self, account: str, rows: Sequence[Row]) -> None:
        if not self.replace and self.installation.store.attempts.standing(account) is not Standing.NOT_ENROLLED:
            self.already_enrolled.append(account)
            return
        consent, takes = self._consent(rows), list(self._takes(rows))
        try:
            self.installation.enrol(account, takes, consent=consent, replace=self.replace)
        except InputError as error:
            raise rows[0].error(f"account {account!r} was not enrolled: {error}") from error
        self.enrolled.append(account)

    def _consent(self, rows: Sequence[Row]) -> Consent:
        first = _stating(rows, "consent")
        if other := next((row for row in rows if row.get("consent") not in ("", first.get("consent"))), None):
            raise other.error(f"consent differs from that on line {first.line}, so the account was not enrolled")
        if len(wording := self.wording or first.get("consent")) < _SHORTEST_WORDING:
            raise first.error(f"consent must be the wording that was agreed to, not {wording!r}")
        dated = _stating(rows, "consent_date")
        written, now = dated.get("consent_date"), datetime.now(UTC)
        try:
            given_at = datetime.fromisoformat(written).astimezone(UTC) if written else now
        except (ValueError, OverflowError):
            raise dated.error(f"consent_date {written!r} is not a date such as 2025-12-31") from None
        if given_at > now:
            raise dated.error(f"consent_date {written} is in the future")
        method = _stating(rows, "consent_method").get("consent_method")
        return Consent(wording, method or "stated by an operator", given_at)

    def _takes(self, rows: Sequence[Row]) -> Iterator[Take]:
        room = LONGEST_RECORDING * SAMPLE_RATE
        for row in rows:
            try:
                take = Take(row.samples(), row.digits())
                if len(take.samples) > room:
                    raise row.error(f"left out: an enrolment may hold at most {LONGEST_RECORDING:.0f} s in all")
                self._check(row, take)
            except InputError as error:
                self.report(error)
            else:
                room -= len(take.samples)
                yield take

    def _check(self, row: Row, take: Take) -> None:
        hearing = self.installation.verifier.model.front_end.listen(take.samples)
        try:
            hearing.align(take.digits)
        except InputError as error:
            raise row.error(f"cannot enrol from this recording: {error}") from error
        if doubt := row.lost_zeros(hearing.answer(take.digits).heard):
            raise doubt


def _with_plain_headings(row: Row) -> Row:
    """So that "Consent Date" is not passed over, and today recorded in its place."""
    return dataclasses.replace(row, cells={re.sub(r"[\s-]+", "_", name): cell for name, cell in row.cells.items()})


def _stating(rows: Sequence[Row], column: str) -> Row:
    """The first with a value there, or else the first of all."""
    return next((row for row in rows if row.get(column)), rows[0])
