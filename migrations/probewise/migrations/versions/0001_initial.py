"""The first schema."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects import postgresql

revision = "0001"
down_revision = None


def upgrade() -> None:
    _create_tables()
    _refuse_changes()
    _tune_storage()


def _refuse_changes() -> None:
    op.execute("""
        CREATE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN
            RAISE EXCEPTION '% is append-only: % is refused', TG_TABLE_NAME, TG_OP
                USING ERRCODE = 'insufficient_privilege';
        END $$
    """)
    for table in ("events", "checkpoints", "leaves", "models", "revisions"):
        op.execute(f"""
            CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON {table}
            FOR EACH STATEMENT EXECUTE FUNCTION refuse_change()
        """)


def _tune_storage() -> None:
    # Room on the page lets a case be updated without touching its indexes, and compressing a
    # state at every step would cost more than it saves.
    op.execute("ALTER TABLE cases SET (fillfactor = 70, toast_tuple_target = 8160)")
    op.execute("ALTER TABLE tallies SET (fillfactor = 30)")
    # Queues are small but churn fast. Shortening their files would lock them, so it is not done.
    for table in ("inbox", "outbox", "unsealed"):
        op.execute(f"""
            ALTER TABLE {table} SET (
                autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000,
                autovacuum_vacuum_cost_delay = 0, vacuum_truncate = false
            )
        """)


def _create_tables() -> None:
    op.create_table(
        "api_keys",
        sa.Column("name", sa.Text(), autoincrement=False),
        sa.Column("sha256", sa.Text(), nullable=False),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("problems", postgresql.ARRAY(sa.Text())),
        sa.Column(
            "created_at",
            sa.DateTime(timezone=True),
            server_default=sa.text("now()"),
            nullable=False,
        ),
        sa.Column("expires_at", sa.DateTime(timezone=True)),
        sa.Column("revoked_at", sa.DateTime(timezone=True)),
        sa.PrimaryKeyConstraint("name"),
        sa.UniqueConstraint("sha256"),
    )
    op.create_table(
        "case_references",
        sa.Column("reference", sa.Text(), autoincrement=False),
        sa.Column("problem", sa.Text(), autoincrement=False),
        sa.Column("case_id", sa.Uuid(as_uuid=False), nullable=False),
        sa.PrimaryKeyConstraint("reference", "problem"),
    )
    op.create_table(
        "cases",
        sa.Column("id", sa.Uuid(as_uuid=False), autoincrement=False),
        sa.Column("problem", sa.Text(), nullable=False),
        sa.Column("reference", sa.Text()),
        sa.Column("model_version", sa.Integer(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("label", sa.Text()),
        sa.Column("flagged", sa.Boolean(), nullable=False),
        sa.Column("fully_tested", sa.Boolean(), nullable=False),
        sa.Column("spent", sa.Numeric(precision=24, scale=6), nullable=False),
        sa.Column("sequence", sa.Integer(), nullable=False),
        sa.Column("opened_at", sa.DateTime(timezone=True)),
        sa.Column("state", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index(
        "cases_by_reference",
        "cases",
        ["reference"],
        postgresql_where=sa.text("reference IS NOT NULL"),
    )
    op.create_index("cases_by_status", "cases", ["problem", "status", "id"])
    op.create_index("cases_flagged", "cases", ["id"], postgresql_where=sa.text("flagged"))
    op.create_index(
        "cases_fully_tested", "cases", ["problem", "id"], postgresql_where=sa.text("fully_tested")
    )
    op.create_table(
        "checkpoints",
        sa.Column("number", sa.BigInteger(), autoincrement=False),
        sa.Column("signed", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("number"),
    )
    op.create_table(
        "events",
        sa.Column("case_id", sa.Uuid(as_uuid=False), autoincrement=False),
        sa.Column("sequence", sa.Integer(), autoincrement=False),
        sa.Column("type", sa.Text(), nullable=False),
        sa.Column("time", sa.DateTime(timezone=True), nullable=False),
        sa.Column("actor", sa.Text(), nullable=False),
        sa.Column("hash", sa.Text(), nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("case_id", "sequence"),
    )
    op.create_table(
        "feed",
        sa.Column("position", sa.BigInteger(), autoincrement=False),
        sa.Column("type", sa.Text(), nullable=False),
        sa.Column("problem", sa.Text()),
        sa.Column("case_id", sa.Uuid(as_uuid=False)),
        sa.Column("sequence", sa.Integer()),
        sa.Column("body", sa.Text(), nullable=False),
        sa.Column(
            "created_at",
            sa.DateTime(timezone=True),
            server_default=sa.text("now()"),
            nullable=False,
        ),
        sa.PrimaryKeyConstraint("position"),
    )
    op.create_table(
        "held",
        sa.Column("id", sa.BigInteger(), sa.Identity(always=False), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("message", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("actor", sa.Text(), nullable=False),
        sa.Column("scope", postgresql.ARRAY(sa.Text())),
        sa.Column("problem", sa.Text()),
        sa.Column("reference", sa.Text()),
        sa.Column("case_id", sa.Uuid(as_uuid=False)),
        sa.Column("awaits", postgresql.ARRAY(sa.Text())),
        sa.Column(
            "received_at",
            sa.DateTime(timezone=True),
            server_default=sa.text("now()"),
            nullable=False,
        ),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("held_awaiting", "held", ["awaits"], postgresql_using="gin")
    op.create_index("held_open", "held", ["id"], postgresql_where=sa.text("status = 'held'"))
    op.create_index(
        "held_recent", "held", ["received_at"], postgresql_where=sa.text("awaits IS NOT NULL")
    )
    op.create_table(
        "idempotency",
        sa.Column("key", sa.Uuid(as_uuid=False), autoincrement=False),
        sa.Column("content", sa.Uuid(as_uuid=False), nullable=False),
        sa.Column("status", sa.Integer()),
        sa.Column("headers", postgresql.JSONB()),
        sa.Column("body", sa.LargeBinary()),
        sa.Column(
            "created_at",
            sa.DateTime(timezone=True),
            server_default=sa.text("now()"),
            nullable=False,
        ),
        sa.PrimaryKeyConstraint("key"),
    )
    op.create_index("idempotency_by_age", "idempotency", ["created_at"])
    op.create_table(
        "inbox",
        sa.Column("id", sa.BigInteger(), sa.Identity(always=False), nullable=False),
        sa.Column("case_id", sa.Uuid(as_uuid=False), nullable=False),
        sa.Column("problem", sa.Text(), nullable=False),
        sa.Column("actor", sa.Text(), nullable=False),
        sa.Column(
            "received_at",
            sa.DateTime(timezone=True),
            server_default=sa.text("now()"),
            nullable=False,
        ),
        sa.Column("input", sa.Text(), nullable=False),
        sa.Column("fault", sa.Text()),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("inbox_by_case", "inbox", ["case_id"])
    op.create_index(
        "inbox_in_turn", "inbox", ["problem", "id"], postgresql_where=sa.text("fault IS NULL")
    )
    op.create_table(
        "leaves",
        sa.Column("checkpoint", sa.BigInteger(), autoincrement=False),
        sa.Column("position", sa.Integer(), autoincrement=False),
        sa.Column("case_id", sa.Uuid(as_uuid=False), nullable=False),
        sa.Column("sequence", sa.Integer(), nullable=False),
        sa.Column("hash", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("checkpoint", "position"),
    )
    op.create_index("leaves_by_case", "leaves", ["case_id", "sequence"])
    op.create_table(
        "orders",
        sa.Column("case_id", sa.Uuid(as_uuid=False), autoincrement=False),
        sa.Column("sequence", sa.Integer(), autoincrement=False),
        sa.Column("problem", sa.Text(), nullable=False),
        sa.Column("test", sa.Text(), nullable=False),
        sa.Column("attributes", postgresql.ARRAY(sa.Text()), nullable=False),
        sa.Column("price", sa.Numeric(precision=24, scale=6), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("placed_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("deadline", sa.DateTime(timezone=True)),
        sa.Column("station", sa.Text()),
        sa.Column("leased_until", sa.DateTime(timezone=True)),
        sa.PrimaryKeyConstraint("case_id", "sequence"),
    )
    op.create_index(
        "orders_due",
        "orders",
        ["deadline"],
        postgresql_where=sa.text("status = 'open' AND deadline IS NOT NULL"),
    )
    op.create_index(
        "orders_open",
        "orders",
        ["case_id", "sequence"],
        postgresql_where=sa.text("status = 'open'"),
    )
    op.create_index(
        "orders_worklist",
        "orders",
        ["problem", "test", "case_id", "sequence"],
        postgresql_where=sa.text("status = 'open'"),
    )
    op.create_table(
        "outbox",
        sa.Column("id", sa.BigInteger(), sa.Identity(always=False), nullable=False),
        sa.Column("type", sa.Text(), nullable=False),
        sa.Column("problem", sa.Text()),
        sa.Column("case_id", sa.Uuid(as_uuid=False)),
        sa.Column("sequence", sa.Integer()),
        sa.Column("body", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "problems",
        sa.Column("name", sa.Text(), autoincrement=False),
        sa.Column("active_model", sa.Integer()),
        sa.Column(
            "created_at",
            sa.DateTime(timezone=True),
            server_default=sa.text("now()"),
            nullable=False,
        ),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "seen",
        sa.Column("key", sa.Uuid(as_uuid=False), autoincrement=False),
        sa.Column("content", sa.Uuid(as_uuid=False), nullable=False),
        sa.PrimaryKeyConstraint("key"),
    )
    op.create_table(
        "sessions",
        sa.Column("sha256", sa.Text(), autoincrement=False),
        sa.Column("key_name", sa.Text(), nullable=False),
        sa.Column(
            "created_at",
            sa.DateTime(timezone=True),
            server_default=sa.text("now()"),
            nullable=False,
        ),
        sa.PrimaryKeyConstraint("sha256"),
    )
    op.create_table(
        "spend",
        sa.Column("day", sa.Date(), autoincrement=False),
        sa.Column("problem", sa.Text(), autoincrement=False),
        sa.Column("kind", sa.Text(), autoincrement=False),
        sa.Column("name", sa.Text(), autoincrement=False),
        sa.Column("shard", sa.Integer(), autoincrement=False),
        sa.Column("amount", sa.Numeric(precision=24, scale=6), nullable=False),
        sa.Column("charges", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("day", "problem", "kind", "name", "shard"),
    )
    op.create_table(
        "tallies",
        sa.Column("name", sa.Text(), autoincrement=False),
        sa.Column("labels", postgresql.ARRAY(sa.Text()), autoincrement=False),
        sa.Column("shard", sa.Integer(), autoincrement=False),
        sa.Column("amount", sa.Numeric(precision=24, scale=6), nullable=False),
        sa.PrimaryKeyConstraint("name", "labels", "shard"),
    )
    op.create_table(
        "unsealed",
        sa.Column("id", sa.BigInteger(), sa.Identity(always=False), nullable=False),
        sa.Column("case_id", sa.Uuid(as_uuid=False), nullable=False),
        sa.Column("sequence", sa.Integer(), nullable=False),
        sa.Column("hash", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "webhooks",
        sa.Column("id", sa.BigInteger(), sa.Identity(always=False), nullable=False),
        sa.Column("url", sa.Text(), nullable=False),
        sa.Column("secret", sa.Text(), nullable=False),
        sa.Column("types", postgresql.ARRAY(sa.Text()), nullable=False),
        sa.Column("problems", postgresql.ARRAY(sa.Text())),
        sa.Column("position", sa.BigInteger(), nullable=False),
        sa.Column(
            "busy_until",
            sa.DateTime(timezone=True),
            server_default=sa.text("now()"),
            nullable=False,
        ),
        sa.Column(
            "created_at",
            sa.DateTime(timezone=True),
            server_default=sa.text("now()"),
            nullable=False,
        ),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "workers",
        sa.Column("name", sa.Text(), autoincrement=False),
        sa.Column(
            "seen_at", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False
        ),
        sa.Column("swept_at", sa.DateTime(timezone=True)),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "deliveries",
        sa.Column("webhook_id", sa.BigInteger(), autoincrement=False),
        sa.Column("position", sa.BigInteger(), autoincrement=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("attempts", postgresql.ARRAY(sa.Text()), server_default="{}", nullable=False),
        sa.Column("due_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(["webhook_id"], ["webhooks.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("webhook_id", "position"),
    )
    op.create_index(
        "deliveries_due",
        "deliveries",
        ["webhook_id", "due_at", "position"],
        postgresql_where=sa.text("status = 'pending'"),
    )
    op.create_table(
        "models",
        sa.Column("problem", sa.Text(), autoincrement=False),
        sa.Column("version", sa.Integer(), autoincrement=False),
        sa.Column("policy", sa.Text(), nullable=False),
        sa.Column("sha256", sa.Text(), nullable=False),
        sa.Column("file", sa.LargeBinary(), nullable=False),
        sa.Column(
            "published_at",
            sa.DateTime(timezone=True),
            server_default=sa.text("now()"),
            nullable=False,
        ),
        sa.ForeignKeyConstraint(
            ["problem"],
            ["problems.name"],
        ),
        sa.PrimaryKeyConstraint("problem", "version"),
    )
    op.create_table(
        "revisions",
        sa.Column("problem", sa.Text(), autoincrement=False),
        sa.Column("revision", sa.Integer(), autoincrement=False),
        sa.Column("model_version", sa.Integer(), nullable=False),
        sa.Column("definition", sa.Text(), nullable=False),
        sa.Column("unavailable", postgresql.ARRAY(sa.Text()), nullable=False),
        sa.Column(
            "created_at",
            sa.DateTime(timezone=True),
            server_default=sa.text("now()"),
            nullable=False,
        ),
        sa.ForeignKeyConstraint(
            ["problem", "model_version"],
            ["models.problem", "models.version"],
        ),
        sa.PrimaryKeyConstraint("problem", "revision"),
    )
    op.create_index("revisions_by_model", "revisions", ["problem", "model_version", "revision"])
