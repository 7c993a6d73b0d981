"""Give each adapted take a row of its own."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    reference = sa.ForeignKey("accounts.id", name="fk_adaptations_account_id", ondelete="CASCADE")
    op.create_table(
        "adaptations",
        sa.Column("account_id", sa.String(32), reference),
        sa.Column("position", sa.Integer, autoincrement=False),
        sa.Column("words", sa.Integer, nullable=False),
        sa.Column("sealed", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("account_id", "position", name="pk_adaptations"),
    )
