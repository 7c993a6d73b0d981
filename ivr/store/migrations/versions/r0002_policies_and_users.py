"""Add policies, users, tokens, challenges, and the indexes that the console's lists need."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    _policies()
    _users()
    _indexes()
    reference = sa.ForeignKey("accounts.id", name="fk_challenges_account_id", ondelete="CASCADE")
    op.create_table(
        "challenges",
        sa.Column("digest", sa.String(64)),
        sa.Column("account_id", sa.String(32), reference, nullable=False),
        sa.Column("expires_at", sa.Double, nullable=False),
        sa.Column("sealed", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("digest", name="pk_challenges"),
    )
    op.create_index("ix_challenges_account_id", "challenges", ["account_id"])
    op.create_table(
        "local_models",
        sa.Column("model_id", sa.String(64)),
        sa.Column("record", sa.Text, nullable=False),
        sa.Column("digest", sa.String(64), nullable=False),
        sa.PrimaryKeyConstraint("model_id", name="pk_local_models"),
    )


def _policies() -> None:
    op.add_column("accounts", sa.Column("policy", sa.String(32)))
    op.create_table(
        "policies",
        sa.Column("name", sa.String(32)),
        sa.Column("terms", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("name", name="pk_policies"),
    )
    op.create_table(
        "policy_changes",
        sa.Column("id", sa.Integer, autoincrement=False),
        sa.Column("at", sa.Double, nullable=False),
        sa.Column("actor", sa.Text, nullable=False),
        sa.Column("name", sa.String(32), nullable=False),
        sa.Column("old_terms", sa.Text),
        sa.Column("new_terms", sa.Text),
        sa.PrimaryKeyConstraint("id", name="pk_policy_changes"),
    )
    op.create_table(
        "score_file",
        sa.Column("loaded_at", sa.Double),
        sa.Column("trials", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("loaded_at", name="pk_score_file"),
    )


def _users() -> None:
    op.create_table(
        "users",
        sa.Column("name", sa.String(64)),
        sa.Column("role", sa.String(32), nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("logged_in_at", sa.Double),
        sa.Column("password_hash", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("name", name="pk_users"),
    )
    reference = sa.ForeignKey("users.name", name="fk_logins_user_name", ondelete="CASCADE")
    op.create_table(
        "logins",
        sa.Column("digest", sa.String(64)),
        sa.Column("user_name", sa.String(64), reference, nullable=False),
        sa.Column("opened_at", sa.Double, nullable=False),
        sa.Column("seen_at", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("digest", name="pk_logins"),
    )
    op.create_table(
        "login_failures",
        sa.Column("source", sa.String(64)),
        sa.Column("failures", sa.Integer, nullable=False),
        sa.Column("failed_at", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("source", name="pk_login_failures"),
    )
    op.create_table(
        "tokens",
        sa.Column("name", sa.String(64)),
        sa.Column("role", sa.String(32), nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("expires_at", sa.Double),
        sa.Column("used_at", sa.Double),
        sa.Column("digest", sa.String(64), nullable=False),
        sa.PrimaryKeyConstraint("name", name="pk_tokens"),
        sa.UniqueConstraint("digest", name="uq_tokens_digest"),
    )


def _indexes() -> None:
    op.drop_index("ix_calls_flag", "calls")
    op.drop_index("ix_calls_label", "calls")
    op.create_index("ix_calls_result", "calls", ["result", "ended_at"])
    op.create_index("ix_calls_reason", "calls", ["reason", "result", "ended_at", "account_id", "label"])
    for name, table, columns, rows in (
        ("ix_calls_flagged", "calls", ["ended_at"], "flag IS NOT NULL"),
        ("ix_calls_label", "calls", ["label", "ended_at"], "label IS NOT NULL"),
        ("ix_accounts_locked_until", "accounts", ["locked_until"], "locked_until IS NOT NULL"),
        ("ix_accounts_policy", "accounts", ["policy"], "policy IS NOT NULL"),
        ("ix_accounts_not_enrolled", "accounts", ["used_at"], "enrolment_id IS NULL"),
    ):
        op.create_index(name, table, columns, sqlite_where=sa.text(rows), postgresql_where=sa.text(rows))
