"""Record when an account was locked."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "attempts",
        sa.Column("call_id", sa.String(64)),
        sa.Column("name_digest", sa.String(64), nullable=False),
        sa.Column(
            "account_id", sa.String(32), sa.ForeignKey("accounts.id", name="fk_attempts_account_id", ondelete="CASCADE")
        ),
        sa.Column("is_counted", sa.Boolean, nullable=False),
        sa.Column("begun_at", sa.Double, nullable=False),
        sa.Column("worker", sa.Text),
        sa.Column("sealed_digits", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("call_id", name="pk_attempts"),
    )
    op.create_index("ix_attempts_name_digest", "attempts", ["name_digest"])
    op.add_column("accounts", sa.Column("locked_at", sa.Double))
