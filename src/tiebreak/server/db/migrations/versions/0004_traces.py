"""Create the traces tables."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "labels",
        sa.Column("project_key", sa.BigInteger(), nullable=False),
        sa.Column("is_tag", sa.Boolean(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("digest", sa.BigInteger(), nullable=False),
        sa.Column("value", sa.Text(), nullable=False),
        sa.Column("number", sa.Double(), nullable=True),
        sa.PrimaryKeyConstraint("project_key", "is_tag", "name", "digest", name=op.f("pk_labels")),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "model_prices",
        sa.Column("workspace_id", sa.LargeBinary(), nullable=False),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("prices", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("workspace_id", "model", name=op.f("pk_model_prices")),
    )
    op.create_table(
        "projects",
        sa.Column("key", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("id", sa.LargeBinary(), nullable=False),
        sa.Column("workspace_id", sa.LargeBinary(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("description", sa.Text(), nullable=True),
        sa.Column("extra", sa.LargeBinary(), nullable=False),
        sa.Column("reference_dataset_id", sa.LargeBinary(), nullable=True),
        sa.Column("start_time", sa.BigInteger(), nullable=False),
        sa.Column("end_time", sa.BigInteger(), nullable=True),
        sa.Column("writer_role", sa.Text(), nullable=False),
        sa.Column("writer_credential_id", sa.LargeBinary(), nullable=True),
        sa.Column("altered", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("key", name=op.f("pk_projects")),
        sa.UniqueConstraint("id", name=op.f("uq_projects_id")),
        sa.UniqueConstraint("workspace_id", "name", name=op.f("uq_projects_workspace_id_name")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_projects_reference_dataset_id"), "projects", ["reference_dataset_id"], unique=False)
    op.create_table(
        "rejected_items",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("workspace_id", sa.LargeBinary(), nullable=False),
        sa.Column("digest", sa.LargeBinary(), nullable=False),
        sa.Column("item", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("sender", sa.Text(), nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("payload", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_rejected_items")),
        sa.UniqueConstraint("workspace_id", "digest", name=op.f("uq_rejected_items_workspace_id_digest")),
    )
    op.create_index(op.f("ix_rejected_items_workspace_id_id"), "rejected_items", ["workspace_id", "id"], unique=False)
    op.create_table(
        "run_attachments",
        sa.Column("id", sa.LargeBinary(), nullable=False),
        sa.Column("workspace_id", sa.LargeBinary(), nullable=False),
        sa.Column("run_key", sa.BigInteger(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("mime_type", sa.Text(), nullable=False),
        sa.Column("data", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_run_attachments")),
        sa.UniqueConstraint("run_key", "name", name=op.f("uq_run_attachments_run_key_name")),
    )
    op.create_table(
        "run_bodies",
        sa.Column("run_key", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), autoincrement=False, nullable=False),
        sa.Column("error", sa.Text(), nullable=True),
        sa.Column("body", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("run_key", name=op.f("pk_run_bodies")),
    )
    op.create_table(
        "run_labels",
        sa.Column("project_key", sa.BigInteger(), nullable=False),
        sa.Column("digest", sa.BigInteger(), nullable=False),
        sa.Column("start_time", sa.BigInteger(), nullable=False),
        sa.Column("run_key", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("project_key", "digest", "start_time", "run_key", name=op.f("pk_run_labels")),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "runs",
        sa.Column("key", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("workspace_id", sa.LargeBinary(), nullable=False),
        sa.Column("id", sa.LargeBinary(), nullable=False),
        sa.Column("project_key", sa.BigInteger(), nullable=True),
        sa.Column("trace_id", sa.LargeBinary(), nullable=True),
        sa.Column("parent_run_id", sa.LargeBinary(), nullable=True),
        sa.Column("name", sa.Text(), nullable=True),
        sa.Column("run_type", sa.Text(), nullable=True),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("start_time", sa.BigInteger(), nullable=True),
        sa.Column("end_time", sa.BigInteger(), nullable=True),
        sa.Column("first_token_time", sa.BigInteger(), nullable=True),
        sa.Column("reference_example_id", sa.LargeBinary(), nullable=True),
        sa.Column("thread_id", sa.Text(), nullable=True),
        sa.Column("ended_by_patch", sa.Boolean(), nullable=False),
        sa.Column("written_at", sa.BigInteger(), nullable=False),
        sa.Column("writer_role", sa.Text(), nullable=False),
        sa.Column("writer_credential_id", sa.LargeBinary(), nullable=True),
        sa.Column("altered", sa.Boolean(), nullable=False),
        sa.Column("own_prompt_tokens", sa.BigInteger(), nullable=True),
        sa.Column("own_completion_tokens", sa.BigInteger(), nullable=True),
        sa.Column("own_total_tokens", sa.BigInteger(), nullable=True),
        sa.Column("own_prompt_cost", sa.Double(), nullable=True),
        sa.Column("own_completion_cost", sa.Double(), nullable=True),
        sa.Column("own_total_cost", sa.Double(), nullable=True),
        sa.Column("own_usage_details", sa.LargeBinary(), nullable=True),
        sa.Column("prompt_tokens", sa.BigInteger(), nullable=True),
        sa.Column("completion_tokens", sa.BigInteger(), nullable=True),
        sa.Column("total_tokens", sa.BigInteger(), nullable=True),
        sa.Column("prompt_cost", sa.Double(), nullable=True),
        sa.Column("completion_cost", sa.Double(), nullable=True),
        sa.Column("total_cost", sa.Double(), nullable=True),
        sa.Column("usage_details", sa.LargeBinary(), nullable=True),
        sa.PrimaryKeyConstraint("key", name=op.f("pk_runs")),
        sa.UniqueConstraint("id", "workspace_id", name=op.f("uq_runs_id_workspace_id")),
        sqlite_autoincrement=True,
    )
    op.create_index(
        "ix_runs_errors",
        "runs",
        ["project_key", "start_time"],
        unique=False,
        sqlite_where=sa.text("status = 'error'"),
        postgresql_where=sa.text("status = 'error'"),
    )
    op.create_index(
        "ix_runs_examples",
        "runs",
        ["reference_example_id"],
        unique=False,
        sqlite_where=sa.text("reference_example_id IS NOT NULL"),
        postgresql_where=sa.text("reference_example_id IS NOT NULL"),
    )
    op.create_index(
        op.f("ix_runs_project_key_name_start_time"), "runs", ["project_key", "name", "start_time"], unique=False
    )
    op.create_index(op.f("ix_runs_project_key_start_time"), "runs", ["project_key", "start_time"], unique=False)
    op.create_index(
        "ix_runs_roots",
        "runs",
        ["project_key", "start_time"],
        unique=False,
        sqlite_where=sa.text("parent_run_id IS NULL"),
        postgresql_where=sa.text("parent_run_id IS NULL"),
    )
    op.create_index(
        "ix_runs_threads",
        "runs",
        ["project_key", "thread_id", "start_time"],
        unique=False,
        sqlite_where=sa.text("thread_id IS NOT NULL"),
        postgresql_where=sa.text("thread_id IS NOT NULL"),
    )
    op.create_index(
        "ix_runs_turns",
        "runs",
        ["project_key", "start_time"],
        unique=False,
        sqlite_where=sa.text("thread_id IS NOT NULL AND parent_run_id IS NULL"),
        postgresql_where=sa.text("thread_id IS NOT NULL AND parent_run_id IS NULL"),
    )
    op.create_index(op.f("ix_runs_trace_id"), "runs", ["trace_id"], unique=False)
    op.create_table(
        "unindexed_runs",
        sa.Column("workspace_id", sa.LargeBinary(), nullable=False),
        sa.Column("run_key", sa.BigInteger(), nullable=False),
        sa.Column("written_at", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("workspace_id", "run_key", name=op.f("pk_unindexed_runs")),
        sqlite_with_rowid=False,
    )
    if op.get_bind().dialect.name == "sqlite":
        # Words arrive already split, so the index needs neither a copy of them nor their positions.
        op.execute(
            "CREATE VIRTUAL TABLE run_search USING fts5(words, content='', detail=none, columnsize=0, tokenize=ascii)"
        )
        # Fewer, larger segments and merges: a third less work for each run indexed.
        settings = "('hashsize', 16777216), ('automerge', 16), ('crisismerge', 32)"
        op.execute(f"INSERT INTO run_search (run_search, rank) VALUES {settings}")
    else:
        op.execute('CREATE TABLE run_search (rowid bigint PRIMARY KEY, words text[] COLLATE "C" NOT NULL)')
        op.execute('ALTER TABLE labels ALTER name TYPE text COLLATE "C", ALTER value TYPE text COLLATE "C"')
        op.execute("CREATE INDEX ix_run_search_words ON run_search USING gin (words)")
