"""Create the first tables."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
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
        sa.Column("attempted_at", sa.Double),
        sa.Column("verified_at", sa.Double),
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
    op.create_table(
        "calls",
        sa.Column("id", sa.String(64)),
        _account_id("calls"),
        sa.Column("ended_at", sa.Double, nullable=False),
        sa.Column("purpose", sa.String(32), nullable=False),
        sa.Column("result", sa.String(32), nullable=False),
        sa.Column("reason", sa.String(64), nullable=False),
        sa.Column("sealed_details", sa.LargeBinary),
        sa.Column("sealed_evidence", sa.LargeBinary),
        sa.PrimaryKeyConstraint("id", name="pk_calls"),
    )
    op.create_index("ix_calls_account_id", "calls", ["account_id"])
    op.create_index("ix_calls_ended_at", "calls", ["ended_at"])
    op.create_table(
        "audit",
        sa.Column("id", sa.Integer),
        sa.Column("at", sa.Double, nullable=False),
        sa.Column("actor", sa.Text, nullable=False),
        sa.Column("action", sa.String(64), nullable=False),
        sa.Column("account_id", sa.String(32)),
        sa.Column("call_id", sa.String(64)),
        sa.Column("detail", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_audit"),
    )
    op.create_index("ix_audit_account_id", "audit", ["account_id"])


def _account_id(table: str) -> sa.Column[str]:
    reference = sa.ForeignKey("accounts.id", name=f"fk_{table}_account_id", ondelete="CASCADE")
    return sa.Column("account_id", sa.String(32), reference)
