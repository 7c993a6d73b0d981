"""The tables as the newest migration leaves them. Times are seconds since 1970, UTC."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    String,
    Table,
    Text,
    text,
)
from sqlalchemy.schema import SchemaItem

REVISION = "0004"
# The audit entries that take something away. SQLite uses their index only for a query in these very words.
IS_REVOCATION = (
    "action IN ('erased', 'expired', 'enrolment-discarded', 'held-enrolment-expired',"
    " 'token-revoked', 'user-removed', 'role-changed', 'password-changed', 'revocations-lost')"
)

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_name)s",
        "ix": "ix_%(table_name)s_%(column_0_name)s",
    }
)


def _table(name: str, *parts: SchemaItem) -> Table:
    return Table(name, metadata, *parts)


def _partial_index(name: str, rows: str, *columns: str) -> Index:
    return Index(name, *columns, sqlite_where=text(rows), postgresql_where=text(rows))


store_keys = _table(
    "store_keys",
    Column("name", String(32), primary_key=True),
    Column("wrapped_key", LargeBinary, nullable=False),
)

accounts = _table(
    "accounts",
    Column("id", String(32), primary_key=True),
    Column("name_digest", String(64), nullable=False, unique=True),
    Column("wrapped_key", LargeBinary, nullable=False),
    Column("sealed_name", LargeBinary, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("enrolment_id", String(32)),
    Column("enrolled_at", Double),
    Column("voice_revision", Integer, nullable=False),
    Column("failures", Integer, nullable=False),
    Column("locked_until", Double),
    Column("verified_at", Double),
    Column("used_at", Double, nullable=False, index=True),
    Column("policy", String(32)),
    Column("locked_at", Double),
    _partial_index("ix_accounts_locked_until", "locked_until IS NOT NULL", "locked_until"),
    _partial_index("ix_accounts_policy", "policy IS NOT NULL", "policy"),
    _partial_index("ix_accounts_not_enrolled", "enrolment_id IS NULL", "used_at"),
)

expiry_notices = _table(
    "expiry_notices",
    Column("account_id", ForeignKey("accounts.id", ondelete="CASCADE"), primary_key=True),
    Column("used_at", Double, nullable=False),  # the account's, when it was announced: any other voids the notice
    Column("wait_until", Double, nullable=False),  # in running time
    Column("confirmed", Boolean, nullable=False),
)

running_clock = _table(  # one row; see running_clock.ClockReading
    "running_clock",
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("running", Double, nullable=False),
    Column("ticked_at", Double),
    Column("audit_id", BigInteger, nullable=False),  # the newest at the last tick
    Column("jump", Double, nullable=False),
    Column("jumped", Double, nullable=False),
    Column("unused_days", Integer),
)

voice_parts = _table(
    "voice_parts",
    Column("account_id", ForeignKey("accounts.id", ondelete="CASCADE"), primary_key=True),
    Column("part", String(32), primary_key=True),
    Column("sealed", LargeBinary, nullable=False),
)

adaptations = _table(
    "adaptations",
    Column("account_id", ForeignKey("accounts.id", ondelete="CASCADE"), primary_key=True),
    Column("position", Integer, primary_key=True, autoincrement=False),
    Column("words", Integer, nullable=False),
    Column("sealed", LargeBinary, nullable=False),
)

attempts = _table(
    "attempts",
    Column("call_id", String(64), primary_key=True),
    Column("name_digest", String(64), nullable=False, index=True),
    Column("account_id", ForeignKey("accounts.id", ondelete="CASCADE")),
    Column("is_counted", Boolean, nullable=False),
    Column("begun_at", Double, nullable=False),
    Column("worker", Text),
    Column("sealed_digits", LargeBinary, nullable=False),
)

codes = _table(
    "codes",
    Column("account_id", ForeignKey("accounts.id", ondelete="CASCADE"), primary_key=True),
    Column("digest", String(64), nullable=False),
    Column("expires_at", Double, nullable=False, index=True),
    Column("guesses_left", Integer, nullable=False),
)

calls = _table(
    "calls",
    Column("id", String(64), primary_key=True),
    Column("account_id", ForeignKey("accounts.id", ondelete="CASCADE")),
    Column("ended_at", Double, nullable=False, index=True),
    Column("purpose", String(32), nullable=False),
    Column("result", String(32), nullable=False),
    Column("reason", String(64), nullable=False),
    Column("flag", String(32)),
    Column("label", String(32)),
    Column("sealed_details", LargeBinary),
    Column("sealed_fingerprints", LargeBinary),
    Column("sealed_evidence", LargeBinary),
    Index("ix_calls_account_id", "account_id", "ended_at"),
    Index("ix_calls_result", "result", "ended_at"),
    Index("ix_calls_reason", "reason", "result", "ended_at", "account_id", "label"),
    _partial_index("ix_calls_flagged", "flag IS NOT NULL", "ended_at"),
    _partial_index("ix_calls_label", "label IS NOT NULL", "label", "ended_at"),
)

call_audio = _table(
    "call_audio",
    Column("call_id", ForeignKey("calls.id", ondelete="CASCADE"), primary_key=True),
    Column("expires_at", Double, nullable=False, index=True),
    Column("sealed", LargeBinary, nullable=False),
)

held_enrolments = _table(
    "held_enrolments",
    Column("account_id", ForeignKey("accounts.id", ondelete="CASCADE"), primary_key=True),
    Column("id", String(32), nullable=False),
    Column("held_at", Double, nullable=False),
    Column("cause", String(32), nullable=False),
    Column("sealed_consent", LargeBinary, nullable=False),
    Column("sealed_speech", LargeBinary, nullable=False),
)

watchlist = _table(
    "watchlist",
    Column("call_id", String(64), primary_key=True),
    Column("account_id", ForeignKey("accounts.id", ondelete="CASCADE"), nullable=False, index=True),
    Column("added_at", Double, nullable=False),
    Column("model_id", String(64), nullable=False),
    Column("sealed_evidence", LargeBinary, nullable=False),
)

guesses = _table(
    "guesses",
    Column("source", String(64), primary_key=True),
    Column("period", Integer, primary_key=True),
    Column("failures", Integer, nullable=False),
)

audit = _table(
    "audit",
    Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    Column("at", Double, nullable=False),
    Column("actor", Text, nullable=False),
    Column("action", String(64), nullable=False),
    Column("account_id", String(32), index=True),
    Column("call_id", String(64)),
    Column("detail", Text, nullable=False),
    _partial_index("ix_audit_revocations", IS_REVOCATION, "id"),
)

policies = _table(
    "policies",
    Column("name", String(32), primary_key=True),
    Column("terms", Text, nullable=False),
)

policy_changes = _table(
    "policy_changes",
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("at", Double, nullable=False),
    Column("actor", Text, nullable=False),
    Column("name", String(32), nullable=False),
    Column("old_terms", Text),
    Column("new_terms", Text),
)

score_file = _table(
    "score_file",
    Column("loaded_at", Double, primary_key=True),
    Column("trials", LargeBinary, nullable=False),
)

local_models = _table(
    "local_models",
    Column("model_id", String(64), primary_key=True),
    Column("record", Text, nullable=False),
    Column("digest", String(64), nullable=False),
)

challenges = _table(
    "challenges",
    Column("digest", String(64), primary_key=True),
    Column("account_id", ForeignKey("accounts.id", ondelete="CASCADE"), nullable=False, index=True),
    Column("expires_at", Double, nullable=False),
    Column("sealed", LargeBinary, nullable=False),
)

users = _table(
    "users",
    Column("name", String(64), primary_key=True),
    Column("role", String(32), nullable=False),
    Column("created_at", Double, nullable=False),
    Column("logged_in_at", Double),
    Column("password_hash", Text, nullable=False),
)

logins = _table(
    "logins",
    Column("digest", String(64), primary_key=True),
    Column("user_name", ForeignKey("users.name", ondelete="CASCADE"), nullable=False),
    Column("opened_at", Double, nullable=False),
    Column("seen_at", Double, nullable=False),
)

login_failures = _table(
    "login_failures",
    Column("source", String(64), primary_key=True),
    Column("failures", Integer, nullable=False),
    Column("failed_at", Double, nullable=False),
)

tokens = _table(
    "tokens",
    Column("name", String(64), primary_key=True),
    Column("role", String(32), nullable=False),
    Column("created_at", Double, nullable=False),
    Column("expires_at", Double),
    Column("used_at", Double),
    Column("digest", String(64), nullable=False, unique=True),
)
