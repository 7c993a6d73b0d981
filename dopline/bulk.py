"""Enrols every account in a table. A bad row is reported, and the rest go on."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from dopline.enrolment_table import SHORTEST_WORDING, read_enrolment_table, stated_consent
from dopline.installation import Installation
from ivr.store import Standing, check_account_name
from verifier.answer import Take
from verifier.audio import LONGEST_RECORDING, SAMPLE_RATE
from verifier.errors import InputError
from verifier.rows import Row
from verifier.training.progress import progress


@dataclass
class BulkEnrolment:
    installation: Installation
    report: Callable[[InputError], None]
    wording: str = ""  # for a table with no consent column
    replace: bool = False
    enrolled: list[str] = field(default_factory=list)
    already_enrolled: list[str] = field(default_factory=list)
    failed: list[str] = field(default_factory=list)

    def run(self, table: Path, ignored_columns: Sequence[str] = ()) -> None:
        """A fault of the store is no bad row: it stops the run. Each account is saved whole or not at all."""
        rows = read_enrolment_table(table, ["account", "path", "digits"], ignored_columns, self.report)
        if rows[0].has("consent") == bool(self.wording):
            raise InputError(
                f"{table}: give the wording that was agreed to, in either a consent column or --consent. "
                "A column of yes and no must be headed consent_given"
            )
        if 0 < len(self.wording) < SHORTEST_WORDING:
            raise InputError(f"--consent must be the wording that was agreed to, not {self.wording!r}")
        by_account: dict[str, list[Row]] = defaultdict(list)
        for row in rows:
            try:
                by_account[_account(row)].append(row)
            except InputError as error:
                self.report(error)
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
        consent = stated_consent(rows, self.wording)
        takes = list(self._takes(rows))
        try:
            self.installation.enrol(account, takes, consent=consent, replace=self.replace)
        except InputError as error:
            raise rows[0].error(f"account {account!r} was not enrolled: {error}") from error
        self.enrolled.append(account)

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


def _account(row: Row) -> str:
    name = row.account()
    try:
        return check_account_name(name)
    except InputError as error:
        raise row.error(str(error)) from error
