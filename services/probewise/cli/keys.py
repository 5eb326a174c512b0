"""`probewise keys`. It works on the database itself, so that it can make the first key."""

import getpass
from datetime import UTC, datetime, timedelta
from typing import Annotated

from typer import Option, Typer

from probewise.cli.database import transaction
from probewise.cli.output import AsJson, complain, say, say_json, say_table
from probewise.wording import validated

keys = Typer(name="keys", help="Create, list and revoke API keys. Needs PROBEWISE_DATABASE_URL.")


@keys.command()
def create(
    name: str,
    role: Annotated[str, Option(help="admin, operator, instrument, auditor or metrics.")],
    problem: Annotated[list[str] | None, Option(help="Limit the key to these problems.")] = None,
    expires_in_days: Annotated[float | None, Option(min=0, max=36_500)] = None,
) -> None:
    """Print a new key. Only its hash is stored, so it cannot be shown again."""
    from probewise.store import keys as store

    expiry = (
        None if expires_in_days is None else datetime.now(UTC) + timedelta(days=expires_in_days)
    )
    wish = validated(
        store.NewKey,
        {"name": name, "role": role, "problems": problem or None, "expires_at": expiry},
    )
    with transaction() as connection:
        secret = store.create(connection, wish, _actor())
    complain(f"Created the {role} key {name}. Keep it now; it is not shown again.")
    print(secret)


@keys.command("list")
def list_keys(as_json: AsJson = False) -> None:
    """The keys' names, roles and limits."""
    from pydantic_core import to_jsonable_python

    from probewise.store import keys as store

    with transaction() as connection:
        found = to_jsonable_python([key._asdict() for key in store.listing(connection)])
    if as_json:
        return say_json({"items": found})
    rows = (
        [
            k["name"],
            k["role"],
            ", ".join(k["problems"] or ["all"]),
            k["expires_at"],
            k["revoked_at"],
        ]
        for k in found
    )
    return say_table(["Name", "Role", "Problems", "Expires", "Revoked"], rows)


@keys.command()
def revoke(name: str) -> None:
    """Stop a key from working, at once."""
    from probewise.store import keys as store

    with transaction() as connection:
        store.revoke(connection, name, _actor())
    say(f"Revoked {name}.")


def _actor() -> str:
    try:
        return f"cli:{getpass.getuser()}"
    except (KeyError, OSError):  # a container's user may have no name
        return "cli"
