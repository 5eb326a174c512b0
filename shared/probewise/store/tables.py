"""The schema. The migrations build it, and a test holds the two together."""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Date,
    DateTime,
    Double,
    ForeignKey,
    ForeignKeyConstraint,
    Identity,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Numeric,
    Table,
    Text,
    Uuid,
    false,
    func,
    text,
)
from sqlalchemy.dialects.postgresql import ARRAY, JSONB

metadata = MetaData()
_ID = Uuid(as_uuid=False)
_TIME = DateTime(timezone=True)
_MONEY = Numeric(24, 6)


def _key(name: str, *kind: Any) -> Column[Any]:
    return Column(name, *kind, primary_key=True, autoincrement=False)


def _required(name: str, *kind: Any) -> Column[Any]:
    return Column(name, *kind, nullable=False)


def _serial() -> Column[int]:
    return Column("id", BigInteger, Identity(), primary_key=True)


def _now(name: str) -> Column[Any]:
    return Column(name, _TIME, nullable=False, server_default=func.now())


problems = Table(
    "problems",
    metadata,
    _key("name", Text),
    Column("active_model", Integer),
    _now("created_at"),
    Column("shadow_model", Integer),
)

models = Table(
    "models",
    metadata,
    _key("problem", Text, ForeignKey("problems.name")),
    _key("version", Integer),
    _required("policy", Text),
    _required("sha256", Text),
    _required("file", LargeBinary),
    _now("published_at"),
)

# A model's terms are those of its highest revision. Definitions are text: jsonb reorders keys.
revisions = Table(
    "revisions",
    metadata,
    _key("problem", Text),
    _key("revision", Integer),
    _required("model_version", Integer),
    _required("definition", Text),
    _required("unavailable", ARRAY(Text)),
    _now("created_at"),
    ForeignKeyConstraint(["problem", "model_version"], ["models.problem", "models.version"]),
    Index("revisions_by_model", "problem", "model_version", "revision"),
)

# `state` is the fold of the case's events; the other columns copy from it what searches need.
cases = Table(
    "cases",
    metadata,
    _key("id", _ID),
    _required("problem", Text),
    Column("reference", Text),
    _required("model_version", Integer),
    _required("status", Text),
    Column("label", Text),
    _required("flagged", Boolean),
    _required("fully_tested", Boolean),
    _required("spent", _MONEY),
    _required("sequence", Integer),
    Column("opened_at", _TIME),
    _required("state", Text),
    Column("waits_until", _TIME),
    Column("on_trial", Integer),
    Column("rehearsal", Boolean, nullable=False, server_default=false()),
    Column("archive", Text),  # the bundle that has its events; `state` is then only a summary
    Index("cases_archived", "archive", postgresql_where=text("archive IS NOT NULL")),
    Index(
        "cases_on_trial", "problem", "on_trial", "id", postgresql_where=text("on_trial IS NOT NULL")
    ),
    Index("cases_due", "waits_until", postgresql_where=text("waits_until IS NOT NULL")),
    Index("cases_by_status", "problem", "status", "id"),
    Index("cases_by_reference", "reference", postgresql_where=text("reference IS NOT NULL")),
    Index("cases_flagged", "id", postgresql_where=text("flagged")),
    Index("cases_fully_tested", "problem", "id", postgresql_where=text("fully_tested")),
)

# Which case holds a reference now. Apart from `cases`, so that intake never writes a case row.
case_references = Table(
    "case_references",
    metadata,
    _key("reference", Text),
    _key("problem", Text),
    _required("case_id", _ID),
)

_OPEN = text("status = 'open'")
orders = Table(
    "orders",
    metadata,
    _key("case_id", _ID),
    _key("sequence", Integer),
    _required("problem", Text),
    _required("test", Text),
    _required("attributes", ARRAY(Text)),
    _required("price", _MONEY),
    _required("status", Text),
    _required("placed_at", _TIME),
    Column("deadline", _TIME),
    Column("station", Text),
    Column("leased_until", _TIME),
    Index("orders_expired", "deadline", postgresql_where=text("status = 'expired'")),
    Index("orders_open", "case_id", "sequence", postgresql_where=_OPEN),
    Index("orders_worklist", "problem", "test", "case_id", "sequence", postgresql_where=_OPEN),
    Index(
        "orders_due", "deadline", postgresql_where=text("status = 'open' AND deadline IS NOT NULL")
    ),
)

# `body` holds the very bytes that were hashed.
events = Table(
    "events",
    metadata,
    _key("case_id", _ID),
    _key("sequence", Integer),
    _required("type", Text),
    _required("time", _TIME),
    _required("actor", Text),
    _required("hash", Text),
    _required("body", Text),
)

inbox = Table(
    "inbox",
    metadata,
    _serial(),
    _required("case_id", _ID),
    _required("problem", Text),
    _required("actor", Text),
    _now("received_at"),
    _required("input", Text),
    Column("fault", Text),
    Index("inbox_by_case", "case_id"),
    Index("inbox_set_aside", "id", postgresql_where=text("fault IS NOT NULL")),
    Index("inbox_in_turn", "problem", "id", postgresql_where=text("fault IS NULL")),
)

# The ids of messages taken in, as 128-bit digests, with a digest of each one's content.
seen = Table(
    "seen",
    metadata,
    _key("key", _ID),
    _required("content", _ID),
    _now("created_at"),
    Index("seen_by_age", "created_at"),
)

held = Table(
    "held",
    metadata,
    _serial(),
    _required("status", Text),
    _required("kind", Text),
    _required("message", Text),
    _required("reason", Text),
    _required("actor", Text),
    Column("scope", ARRAY(Text)),
    Column("problem", Text),
    Column("reference", Text),
    Column("case_id", _ID),
    Column("awaits", ARRAY(Text)),
    _now("received_at"),
    Column("fingerprint", _ID),
    Column("resolved_at", _TIME),  # when it was applied or discarded
    Index("held_by_sender", "actor", postgresql_where=text("status = 'held'")),
    Index("held_resolved", "resolved_at", postgresql_where=text("resolved_at IS NOT NULL")),
    Index("held_by_fingerprint", "fingerprint", postgresql_where=text("fingerprint IS NOT NULL")),
    Index("held_applied", "case_id", postgresql_where=text("status = 'applied'")),
    Index("held_open", "id", postgresql_where=text("status = 'held'")),
    Index("held_awaiting", "awaits", postgresql_using="gin", postgresql_with={"fastupdate": "off"}),
    Index("held_recent", "received_at", postgresql_where=text("awaits IS NOT NULL")),
)

# Ids are the senders' own, so two senders may use the same.
observations = Table(
    "observations",
    metadata,
    _key("id", Text),
    _key("actor", Text),
    Column("problem", Text),
    Column("case_id", _ID),
    Column("attempt", Text),
    _required("names", ARRAY(Text)),
    _required("versions", ARRAY(Text)),
    _required("body", Text),
    _required("identifiers", ARRAY(Text)),
    Index("observations_by_identifier", "identifiers", postgresql_using="gin"),
)

# The unit in which an attribute's first value came, if its problem declared none.
first_units = Table(
    "first_units", metadata, _key("problem", Text), _key("attribute", Text), _required("unit", Text)
)

# How many cases have been opened for each lot.
lots = Table(
    "lots", metadata, _key("problem", Text), _key("lot", Text), _required("units", BigInteger)
)

outside_orders = Table(
    "outside_orders",
    metadata,
    _key("reference", Text),
    _key("problem", Text),
    _key("test", Text),
    _now("created_at"),
)

idempotency = Table(
    "idempotency",
    metadata,
    _key("key", _ID),
    _required("content", _ID),
    Column("status", Integer),
    Column("headers", JSONB),
    Column("body", LargeBinary),
    _now("created_at"),
    Index("idempotency_by_age", "created_at"),
)


def _message_columns() -> list[Column[Any]]:
    return [
        _required("type", Text),
        Column("problem", Text),
        Column("case_id", _ID),
        Column("sequence", Integer),
        _required("body", Text),
    ]


# A message waits in `outbox`, written with its event, and is numbered in `feed` after that commit.
# Positions have no gaps, so a restore gives them out again. Readers go by cursors, which follow
# the clock and so never come back.
outbox = Table("outbox", metadata, _serial(), *_message_columns())
feed = Table(
    "feed",
    metadata,
    _key("position", BigInteger),
    *_message_columns(),
    _now("created_at"),
    _required("cursor", BigInteger),
    Index("feed_by_case", "case_id"),
    Index("feed_by_cursor", "cursor", unique=True),
)

# The last message of each problem that was pruned. Messages of no problem have an empty name.
pruned_feed = Table("pruned_feed", metadata, _key("problem", Text), _required("cursor", BigInteger))

# One row. Ages count from `began_at` at the earliest. The feed is whole after `feed_position`.
retention = Table(
    "retention",
    metadata,
    _key("id", Integer),
    _now("began_at"),
    _required("feed_position", BigInteger),
)

# `position` is how far the feed has been looked through. Signing needs the secret itself.
webhooks = Table(
    "webhooks",
    metadata,
    _serial(),
    _required("url", Text),
    _required("secret", Text),
    _required("types", ARRAY(Text)),
    Column("problems", ARRAY(Text)),
    _required("position", BigInteger),
    _now("busy_until"),
    _now("created_at"),
    _now("paused_until"),
    Column("stopped_at", _TIME),
)

deliveries = Table(
    "deliveries",
    metadata,
    _key("webhook_id", BigInteger, ForeignKey("webhooks.id", ondelete="CASCADE")),
    _key("position", BigInteger),
    _required("status", Text),
    Column("attempts", ARRAY(Text), nullable=False, server_default="{}"),
    _required("due_at", _TIME),
    Index(
        "deliveries_due",
        "webhook_id",
        "due_at",
        "position",
        postgresql_where=text("status = 'pending'"),
    ),
    Index("deliveries_by_position", "position"),
)

api_keys = Table(
    "api_keys",
    metadata,
    _key("name", Text),
    Column("sha256", Text, nullable=False, unique=True),
    _required("role", Text),
    Column("problems", ARRAY(Text)),
    _now("created_at"),
    Column("expires_at", _TIME),
    Column("revoked_at", _TIME),
)

sessions = Table(
    "sessions", metadata, _key("sha256", Text), _required("key_name", Text), _now("created_at")
)

workers = Table(
    "workers",
    metadata,
    _key("name", Text),
    _now("seen_at"),
    Column("swept_at", _TIME),
    Column("problems", ARRAY(Text)),
    Column("sealing", Text),
    Column("runs_jobs", Boolean, nullable=False, server_default=false()),
)

# `attempt` rises whenever a worker takes the job, and only that attempt may write for it.
jobs = Table(
    "jobs",
    metadata,
    _key("id", _ID),
    _required("kind", Text),
    Column("problem", Text),
    _required("request", Text),
    _required("queue", Text),
    _required("routine", Boolean),
    Column("parent", _ID, ForeignKey("jobs.id", ondelete="CASCADE")),
    _required("actor", Text),
    _required("role", Text),
    Column("scope", ARRAY(Text)),
    _required("status", Text),
    Column("progress", Double, nullable=False, server_default="0"),
    Column("attempt", Integer, nullable=False, server_default="0"),
    Column("deaths", Integer, nullable=False, server_default="0"),
    Column("worker", Text),
    Column("result", Text),
    Column("error", Text),
    _now("created_at"),
    _now("seen_at"),
    Column("started_at", _TIME),
    Column("ended_at", _TIME),
    Index("jobs_open", "id", postgresql_where=text("ended_at IS NULL")),
    Index("jobs_ended", "routine", "ended_at"),
    Index("jobs_by_parent", "parent"),
)

job_files = Table(
    "job_files",
    metadata,
    _key("job", _ID, ForeignKey("jobs.id", ondelete="CASCADE")),
    _key("name", Text),
    _key("piece", Integer),
    _required("content", LargeBinary),
)

# Running totals, added to in the transactions that they count. Shards keep writers apart.
tallies = Table(
    "tallies",
    metadata,
    _key("name", Text),
    _key("labels", ARRAY(Text)),
    _key("shard", Integer),
    _required("amount", _MONEY),
)

spend = Table(
    "spend",
    metadata,
    _key("day", Date),
    _key("problem", Text),
    _key("kind", Text),
    _key("name", Text),
    _key("shard", Integer),
    _required("amount", _MONEY),
    _required("charges", BigInteger),
)

# The cases as they stand, by the day of their opening. `cases/standing.py` defines the columns.
case_totals = Table(
    "case_totals",
    metadata,
    _key("day", Date),
    _key("problem", Text),
    _key("revision", Integer),
    _key("status", Text),
    _key("label", Text),
    _key("outcome", Text),
    _key("shard", Integer),
    _required("cases", BigInteger),
    _required("spent", _MONEY),
    _required("tests", BigInteger),
    _required("seconds_to_label", _MONEY),
    _required("cases_with_today", BigInteger),
    _required("today_spend", _MONEY),
    _required("full_spend", _MONEY),
)

# The head of each chain that has grown, marked in the same transaction, until it is sealed.
unsealed = Table(
    "unsealed",
    metadata,
    _serial(),
    _required("case_id", _ID),
    _required("sequence", Integer),
    _required("hash", Text),
)

checkpoints = Table("checkpoints", metadata, _key("number", BigInteger), _required("signed", Text))

leaves = Table(
    "leaves",
    metadata,
    _key("checkpoint", BigInteger),
    _key("position", Integer),
    _required("case_id", _ID),
    _required("sequence", Integer),
    _required("hash", Text),
    Index("leaves_by_case", "case_id", "sequence"),
)
