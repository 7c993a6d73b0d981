"""The tables as the newest migration leaves them. Times are seconds since 1970, UTC."""

from sqlalchemy import Column, Double, ForeignKey, Integer, LargeBinary, MetaData, String, Table, Text

REVISION = "0001"

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_name)s",
        "ix": "ix_%(table_name)s_%(column_0_name)s",
    }
)

store_keys = Table(
    "store_keys",
    metadata,
    Column("name", String(32), primary_key=True),
    Column("wrapped_key", LargeBinary, nullable=False),
)

accounts = Table(
    "accounts",
    metadata,
    Column("id", String(32), primary_key=True),
    Column("name_digest", String(64), nullable=False, unique=True),
    Column("wrapped_key", LargeBinary, nullable=False),
    Column("sealed_name", LargeBinary, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("enrolment_id", String(32)),
    Column("enrolled_at", Double),
    Column("voice_revision", Integer, nullable=False),
    Column("failures", Integer, nullable=False),
    Column("attempted_at", Double),
    Column("verified_at", Double),
)

voice_parts = Table(
    "voice_parts",
    metadata,
    Column("account_id", ForeignKey("accounts.id", ondelete="CASCADE"), primary_key=True),
    Column("part", String(32), primary_key=True),
    Column("sealed", LargeBinary, nullable=False),
)

codes = Table(
    "codes",
    metadata,
    Column("account_id", ForeignKey("accounts.id", ondelete="CASCADE"), primary_key=True),
    Column("digest", String(64), nullable=False),
    Column("expires_at", Double, nullable=False),
    Column("guesses_left", Integer, nullable=False),
)

calls = Table(
    "calls",
    metadata,
    Column("id", String(64), primary_key=True),
    Column("account_id", ForeignKey("accounts.id", ondelete="CASCADE"), index=True),
    Column("ended_at", Double, nullable=False, index=True),
    Column("purpose", String(32), nullable=False),
    Column("result", String(32), nullable=False),
    Column("reason", String(64), nullable=False),
    Column("sealed_details", LargeBinary),
    Column("sealed_evidence", LargeBinary),
)

audit = Table(
    "audit",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("at", Double, nullable=False),
    Column("actor", Text, nullable=False),
    Column("action", String(64), nullable=False),
    Column("account_id", String(32), index=True),
    Column("call_id", String(64)),
    Column("detail", Text, nullable=False),
)
