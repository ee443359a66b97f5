"""Order comparisons, moves and approvals by number. What is stored already is numbered by its times, once."""

import json

import sqlalchemy as sa
from alembic import op

revision = "0021"
down_revision = "0020"


def upgrade() -> None:
    op.add_column("comparisons", sa.Column("sequence", sa.Integer(), nullable=False, server_default="0"))
    op.add_column("comparisons", sa.Column("accepted", sa.Text()))
    op.execute(
        "UPDATE comparisons SET sequence = numbered.place FROM (SELECT id, row_number() OVER "
        "(PARTITION BY workspace_id ORDER BY created_at, attempt) AS place FROM comparisons) AS numbered "
        "WHERE numbered.id = comparisons.id"
    )
    op.add_column("judge_records", sa.Column("after_comparison", sa.Integer()))
    for table in ("release_moves", "dataset_approvals"):
        op.add_column(table, sa.Column("after_comparison", sa.Integer(), nullable=False, server_default="0"))
    for table, also in (("release_moves", ""), ("dataset_approvals", ""), ("judge_records", ", judge_records.source")):
        op.execute(
            f"UPDATE {table} SET after_comparison = (SELECT coalesce(max(sequence), 0) FROM comparisons "
            f"WHERE workspace_id = {table}.workspace_id AND kind IN ('gate', 'emergency'{also}) "
            f"AND created_at < {table}.created_at)"
        )
    op.drop_index("ix_comparisons_workspace_id_created_at", "comparisons")
    op.create_index("ix_comparisons_sequence", "comparisons", ["workspace_id", "sequence"])

    op.add_column("release_moves", sa.Column("after_tag_moves", sa.LargeBinary()))
    conn = op.get_bind()
    before = sa.text(
        "SELECT max(number) FROM tag_moves WHERE workspace_id = :workspace_id AND prompt = :prompt AND tag = :tag "
        "AND created_at <= :created_at"
    )
    for move in conn.execute(sa.text("SELECT * FROM release_moves")).mappings().all():
        prompts = json.loads(bytes(move["previous"])) | json.loads(bytes(move["commits"]))
        place = {name: move[name] for name in ("workspace_id", "tag", "created_at")}
        numbers = {prompt: conn.scalar(before, place | {"prompt": prompt}) or 0 for prompt in prompts}
        conn.execute(
            sa.text("UPDATE release_moves SET after_tag_moves = :numbers WHERE id = :id"),
            {"numbers": json.dumps(numbers).encode(), "id": move["id"]},
        )
