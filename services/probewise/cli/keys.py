"""`probewise keys`. It works on the database itself, so that it can make the first key."""

from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from probewise.cli.database import unit_of_work
from probewise.cli.output import AsJson, complain, say, say_json, say_table
from probewise.wording import validated

_OWNER_ONLY = 0o600
keys = Typer(name="keys", help="Create, list and revoke API keys. Needs PROBEWISE_DATABASE_URL.")


@keys.command()
def create(
    name: Annotated[
        str, Argument(help="The key's name, which histories show. It cannot be used twice.")
    ],
    role: Annotated[str, Option(help="admin, operator, instrument, auditor or metrics.")],
    problem: Annotated[list[str] | None, Option(help="Restrict the key to these problems.")] = None,
    expires_in_days: Annotated[
        float | None,
        Option(
            min=0, max=36_500, help="The days until the key expires. By default, it never does."
        ),
    ] = None,
) -> None:
    """Print a new key. Only its hash is stored, so it cannot be shown again."""
    from probewise.usecases import keys as use_cases

    expiry = (
        None if expires_in_days is None else datetime.now(UTC) + timedelta(days=expires_in_days)
    )
    new_key = validated(
        use_cases.NewKey,
        {"name": name, "role": role, "problems": problem or None, "expires_at": expiry},
    )
    with unit_of_work() as work:
        _, secret = use_cases.create(work, new_key)
    complain(f"Created the {role} key {name}. Keep it now; it is not shown again.")
    print(secret)


@keys.command()
def ensure(
    name: Annotated[str, Argument(help="The name for the key, if a new one is made.")],
    role: Annotated[str, Option(help="admin, operator, instrument, auditor or metrics.")],
    file: Annotated[Path, Option(dir_okay=False, help="Where the key is kept.")],
) -> None:
    """Write a new key to a file, unless it holds one that works. A taken name gets a number.

    Only the file's owner can read it.
    """
    from probewise.disk import naming, write_bytes
    from probewise.usecases import keys as use_cases

    wanted = validated(use_cases.NewKey, {"name": name, "role": role})
    kept = file.read_text(errors="replace").strip() if file.exists() else ""
    with unit_of_work() as work:
        key = use_cases.find_by_secret(work, kept)
        if key is None or key.role != role:
            key, secret = use_cases.create_under_free_name(work, wanted)
            write_bytes(file, secret.encode(), _OWNER_ONLY)
        elif file.stat().st_mode & 0o077:
            with naming(file):
                file.chmod(_OWNER_ONLY)
    say(f"{file} holds the {role} key {key.name}.")


@keys.command("list")
def list_keys(as_json: AsJson = False) -> None:
    """List the keys, with their roles, problems and dates of expiry."""
    from pydantic_core import to_jsonable_python

    from probewise.usecases import keys as use_cases

    with unit_of_work() as work:
        found = to_jsonable_python([key._asdict() for key in use_cases.list_keys(work)])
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
def revoke(name: Annotated[str, Argument(help="The key's name.")]) -> None:
    """Stop a key from working, at once."""
    from probewise.usecases import keys as use_cases

    with unit_of_work() as work:
        use_cases.revoke(work, name)
    say(f"Revoked {name}.")
