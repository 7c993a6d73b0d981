"""Enrolment from a table: whose each recording is, whether they agreed, and going on past a bad row."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from dopline.installation import Installation
from ivr.results import check_account_name
from ivr.store import Consent, Standing
from verifier.asr.free_speech import FreeSpeech
from verifier.audio import LONGEST_RECORDING, SAMPLE_RATE
from verifier.errors import InputError
from verifier.formats.tables import Row, column_name, read_table
from verifier.progress import progress
from verifier.types import Take

# Each column, and a pattern for its other names.
_COLUMNS = {
    "account": r"(account|acct|customer|speaker)_?(no|nr|num|number|id|#)?|account_?name",
    "speaker": "speaker",
    "path": r"(audio_?)?file_?(name|path)?|recording",
    "digits": r"digits?(_said|_spoken)?",
    "start": r"start_(s|sec|secs|seconds)",
    "end": r"end_(s|sec|secs|seconds)",
    "channel": r"channel_?(no|number)",
    "use": "use",
    "consent": r"consent_?(wording|text)",
    "consent_given": r"consent_?(given|obtained)|consented",
    "consent_date": r"consent_?date|date_(of_)?consent",
    "consent_method": r"consent_?method|method_of_consent",
}
SHORTEST_WORDING = 12  # so that "yes" or "no" is not taken for one
_YES = frozenset({"yes", "y", "true", "1", "agreed", "given"})
# A wording may go on to say what is not done, or how to refuse, so only what comes before these is searched.
_TERMS_BEGIN = re.compile(r"\b(i (hereby )?(agree|consent|accept)|if|unless|until|you (can|may))\b|(?<=.{80})")
_REFUSAL = re.compile(
    r"\b(no(?!\.? ?\d)|not|none|never|cannot|without|nein|nicht|keine?|non|pas|não|niet?|geen|pending|awaiting)\b"
    r"|n\Wt\b|\b(do|does|did|wo|ca|has|would)nt\b|\b(unable|unwilling|unknown|false|outstanding)\b"
    r"|\b(refus|declin|den[iy]|reject|withdr|withh|revo[kc]|rescind|disagree|object|cancel|expired|opt(ed|s)?.?out)"
)
_ANSWERED_NO = re.compile(r"[:?=]\s*(no|n|false)\s*([,.;]|$)")  # as a form is filled in, after its question
_SPREADSHEET_DIGITS = 15


def read_enrolment_table(
    path: Path, columns: Sequence[str], ignored: Collection[str], skip: Callable[[InputError], None] | None = None
) -> list[Row]:
    """The rows not kept for tests, and any that say no. An unknown column is refused: it may say whose, or say no."""
    passed_over = dict.fromkeys(map(column_name, ignored), "")
    if meant := passed_over.keys() & _COLUMNS.keys():
        raise InputError(f"the column {min(meant)!r} has a meaning here, so it cannot be ignored")
    rows = read_table(path, columns, skip, _COLUMNS | passed_over)
    _refuse_zeroed_accounts(rows)
    if not (rows := [row for row in rows if row.get("use").lower() != "test" or _refusal(row, has_wording=False)]):
        raise InputError(f"{path}: every row's use is test")
    return rows


def rows_of_account(path: Path, account: str, ignored: Collection[str], may_be_free: bool) -> list[Row]:
    """All the rows, if the table has no column for the account."""
    rows = read_enrolment_table(path, ["path"] if may_be_free else ["path", "digits"], ignored)
    account = unicodedata.normalize("NFC", account)
    if rows[0].has("account") and not (rows := [row for row in rows if row.account() == account]):
        raise InputError(f"{path}: has no rows for account {account!r}")
    return rows


def take_of(row: Row, may_be_free: bool = False) -> Take:
    return FreeSpeech(row.samples()) if may_be_free and not row.get("digits") else Take(row.samples(), row.digits())


def _refuse_zeroed_accounts(rows: Sequence[Row]) -> None:
    """A spreadsheet keeps 15 digits and makes the rest 0. One number may end in 0 by chance, but not all of them."""
    long = {row.get("account"): row for row in rows if re.fullmatch(r"[1-9][0-9]{15,}", row.get("account"))}
    tails = "".join(account[_SPREADSHEET_DIGITS:] for account in long)
    if len(tails) >= 3 and not tails.strip("0"):
        raise next(iter(long.values())).error(
            f"every long account number has only zeros after its first {_SPREADSHEET_DIGITS} digits, as when a "
            "spreadsheet rounds them; export the table again, with that column as text"
        )


def stated_consent(rows: Sequence[Row], wording: str) -> Consent:
    """What the one speaker of an account's rows agreed to. `wording`, if given, stands in place of theirs."""
    _agreeing(rows, "speaker")
    if refusal := next((error for row in rows if (error := _refusal(row, bool(wording)))), None):
        raise refusal
    if rows[0].has("consent_given") and not any(row.get("consent_given") for row in rows):
        raise rows[0].error("consent_given is empty, so the account was not enrolled")
    worded = _agreeing(rows, "consent")
    if rows[0].has("consent") and len(wording or worded.get("consent")) < SHORTEST_WORDING:
        raise worded.error(f"consent must be the wording that was agreed to, not {wording or worded.get('consent')!r}")
    dated = _stating(rows, "consent_date")
    written = dated.get("consent_date")
    now = datetime.now(UTC)
    try:
        given_at = datetime.fromisoformat(written).astimezone(UTC) if written else now
    except (ValueError, OverflowError):
        raise dated.error(f"consent_date {written!r} is not a date such as 2025-12-31") from None
    if given_at > now:
        raise dated.error(f"consent_date {written} is in the future")
    wording = wording or worded.get("consent")
    method = _stating(rows, "consent_method").get("consent_method")
    return Consent(wording, method or ("stated by an operator" if wording else "not recorded"), given_at)


def _refusal(row: Row, has_wording: bool) -> InputError | None:
    """An error, if an answer is anything but yes, or a longer text reads as a no."""
    for column in ("consent_given", "consent", "consent_method"):
        text = row.get(column).lower()
        is_answer = column == "consent_given" or (column == "consent" and has_wording and len(text) < SHORTEST_WORDING)
        if text and (text not in _YES if is_answer else _reads_as_no(text)):
            return row.error(f"{column} is {row.get(column)!r}, which is no plain yes, so the account was not enrolled")
    return None


def _reads_as_no(text: str) -> bool:
    return bool(_REFUSAL.search(_TERMS_BEGIN.split(text, 1)[0]) or _ANSWERED_NO.search(text))


def _agreeing(rows: Sequence[Row], column: str) -> Row:
    """As `_stating`, where no other row may have another value."""
    first = _stating(rows, column)
    if other := next((row for row in rows if row.get(column) not in ("", first.get(column))), None):
        raise other.error(f"{column} differs from that on line {first.line}, so the account was not enrolled")
    return first


def _stating(rows: Sequence[Row], column: str) -> Row:
    """The first row with a value in that column, or else the first of all."""
    return next((row for row in rows if row.get(column)), rows[0])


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
                take = take_of(row)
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
