"""Create the first tables."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    _accounts()
    _calls()
    _abuse()
    _audit()


def _accounts() -> None:
    op.create_table(
        "store_keys",
        sa.Column("name", sa.String(32)),
        sa.Column("wrapped_key", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("name", name="pk_store_keys"),
    )
    op.create_table(
        "accounts",
        sa.Column("id", sa.String(32)),
        sa.Column("name_digest", sa.String(64), nullable=False),
        sa.Column("wrapped_key", sa.LargeBinary, nullable=False),
        sa.Column("sealed_name", sa.LargeBinary, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("enrolment_id", sa.String(32)),
        sa.Column("enrolled_at", sa.Double),
        sa.Column("voice_revision", sa.Integer, nullable=False),
        sa.Column("failures", sa.Integer, nullable=False),
        sa.Column("locked_until", sa.Double),
        sa.Column("verified_at", sa.Double),
        sa.Column("used_at", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_accounts"),
        sa.UniqueConstraint("name_digest", name="uq_accounts_name_digest"),
    )
    op.create_table(
        "voice_parts",
        _account_id("voice_parts"),
        sa.Column("part", sa.String(32)),
        sa.Column("sealed", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("account_id", "part", name="pk_voice_parts"),
    )
    op.create_table(
        "codes",
        _account_id("codes"),
        sa.Column("digest", sa.String(64), nullable=False),
        sa.Column("expires_at", sa.Double, nullable=False),
        sa.Column("guesses_left", sa.Integer, nullable=False),
        sa.PrimaryKeyConstraint("account_id", name="pk_codes"),
    )
    op.create_index("ix_accounts_used_at", "accounts", ["used_at"])
    op.create_index("ix_codes_expires_at", "codes", ["expires_at"])


def _calls() -> None:
    op.create_table(
        "calls",
        sa.Column("id", sa.String(64)),
        _account_id("calls"),
        sa.Column("ended_at", sa.Double, nullable=False),
        sa.Column("purpose", sa.String(32), nullable=False),
        sa.Column("result", sa.String(32), nullable=False),
        sa.Column("reason", sa.String(64), nullable=False),
        sa.Column("flag", sa.String(32)),
        sa.Column("label", sa.String(32)),
        sa.Column("sealed_details", sa.LargeBinary),
        sa.Column("sealed_fingerprints", sa.LargeBinary),
        sa.Column("sealed_evidence", sa.LargeBinary),
        sa.PrimaryKeyConstraint("id", name="pk_calls"),
    )
    op.create_index("ix_calls_account_id", "calls", ["account_id", "ended_at"])
    for column in ("ended_at", "flag", "label"):
        op.create_index(f"ix_calls_{column}", "calls", [column])
    op.create_table(
        "call_audio",
        sa.Column(
            "call_id", sa.String(64), sa.ForeignKey("calls.id", name="fk_call_audio_call_id", ondelete="CASCADE")
        ),
        sa.Column("expires_at", sa.Double, nullable=False),
        sa.Column("sealed", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("call_id", name="pk_call_audio"),
    )
    op.create_index("ix_call_audio_expires_at", "call_audio", ["expires_at"])


def _abuse() -> None:
    op.create_table(
        "held_enrolments",
        _account_id("held_enrolments"),
        sa.Column("id", sa.String(32), nullable=False),
        sa.Column("held_at", sa.Double, nullable=False),
        sa.Column("cause", sa.String(32), nullable=False),
        sa.Column("sealed_consent", sa.LargeBinary, nullable=False),
        sa.Column("sealed_speech", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("account_id", name="pk_held_enrolments"),
    )
    op.create_table(
        "watchlist",
        sa.Column("call_id", sa.String(64)),
        _account_id("watchlist", nullable=False),
        sa.Column("added_at", sa.Double, nullable=False),
        sa.Column("model_id", sa.String(64), nullable=False),
        sa.Column("sealed_evidence", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("call_id", name="pk_watchlist"),
    )
    op.create_index("ix_watchlist_account_id", "watchlist", ["account_id"])
    op.create_table(
        "guesses",
        sa.Column("source", sa.String(64)),
        sa.Column("period", sa.Integer),
        sa.Column("failures", sa.Integer, nullable=False),
        sa.PrimaryKeyConstraint("source", "period", name="pk_guesses"),
    )


def _audit() -> None:
    op.create_table(
        "audit",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite")),
        sa.Column("at", sa.Double, nullable=False),
        sa.Column("actor", sa.Text, nullable=False),
        sa.Column("action", sa.String(64), nullable=False),
        sa.Column("account_id", sa.String(32)),
        sa.Column("call_id", sa.String(64)),
        sa.Column("detail", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_audit"),
    )
    op.create_index("ix_audit_account_id", "audit", ["account_id"])
    refusal = "'the audit trail is append-only'"
    if op.get_bind().dialect.name == "sqlite":
        for change in ("update", "delete"):
            op.execute(
                f"CREATE TRIGGER audit_{change} BEFORE {change} ON audit BEGIN SELECT RAISE(ABORT, {refusal}); END"
            )
    else:
        op.execute(f"CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE {refusal}; END $$")
        op.execute("CREATE TRIGGER audit_change BEFORE UPDATE OR DELETE OR TRUNCATE ON audit EXECUTE FUNCTION refuse()")


def _account_id(table: str, **options: Any) -> sa.Column[str]:
    reference = sa.ForeignKey("accounts.id", name=f"fk_{table}_account_id", ondelete="CASCADE")
    return sa.Column("account_id", sa.String(32), reference, **options)
