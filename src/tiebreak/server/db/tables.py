import sqlalchemy as sa

from tiebreak.server.db.columns import Text, schema

change_counters = sa.Table(
    "change_counters",
    schema,
    sa.Column("topic", Text, primary_key=True),
    sa.Column("counter", sa.BigInteger, nullable=False),
)

secrets = sa.Table(
    "secrets",
    schema,
    sa.Column("name", Text, primary_key=True),
    sa.Column("value", sa.LargeBinary, nullable=False),
)
