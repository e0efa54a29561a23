"""Which server a channel is in, and whether a chat gets its replies spoken too."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.add_column("chats", sa.Column("server", sa.String(), nullable=False, server_default=""))
    op.add_column("chats", sa.Column("speaks", sa.Boolean(), nullable=False, server_default=sa.false()))
