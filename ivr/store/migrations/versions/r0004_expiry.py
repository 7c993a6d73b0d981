"""Add open attempts, the time of a lock, notices of expiry, the running clock, and an index of what was revoked."""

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
    reference = sa.ForeignKey("accounts.id", name="fk_expiry_notices_account_id", ondelete="CASCADE")
    op.create_table(
        "expiry_notices",
        sa.Column("account_id", sa.String(32), reference),
        sa.Column("used_at", sa.Double, nullable=False),
        sa.Column("wait_until", sa.Double, nullable=False),
        sa.Column("confirmed", sa.Boolean, nullable=False),
        sa.PrimaryKeyConstraint("account_id", name="pk_expiry_notices"),
    )
    op.create_table(
        "running_clock",
        sa.Column("id", sa.Integer, autoincrement=False),
        sa.Column("running", sa.Double, nullable=False),
        sa.Column("ticked_at", sa.Double),
        sa.Column("audit_id", sa.BigInteger, nullable=False),
        sa.Column("jump", sa.Double, nullable=False),
        sa.Column("jumped", sa.Double, nullable=False),
        sa.Column("unused_days", sa.Integer),
        sa.PrimaryKeyConstraint("id", name="pk_running_clock"),
    )
    # The audit trail says when the store was last in use, so an upgrade under a wrong clock is seen as a jump.
    op.execute(
        "INSERT INTO running_clock (id, running, ticked_at, audit_id, jump, jumped) VALUES (1, 0,"
        " (SELECT at FROM audit ORDER BY id DESC LIMIT 1), (SELECT coalesce(max(id), 0) FROM audit), 0, 0)"
    )
    revoking = sa.text(
        "action IN ('erased', 'expired', 'enrolment-discarded', 'held-enrolment-expired',"
        " 'token-revoked', 'user-removed', 'role-changed', 'password-changed', 'revocations-lost')"
    )
    op.create_index("ix_audit_revocations", "audit", ["id"], sqlite_where=revoking, postgresql_where=revoking)
