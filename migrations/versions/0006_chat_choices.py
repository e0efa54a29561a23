"""Each chat's length, filter and guard. Personas that the first release stored get what it left out."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    from migrations.first_personas import complete_personas

    for name in ("length", "filter", "guard"):
        op.add_column("chats", sa.Column(name, sa.String(), nullable=False, server_default=""))
    complete_personas(op.get_bind())
