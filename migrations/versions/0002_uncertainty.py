"""A reply's uncertainty, from engines that have one."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("replies", sa.Column("uncertainty", sa.Double(), nullable=True))
