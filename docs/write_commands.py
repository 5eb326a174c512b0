"""Writes reference/commands.md from the command line's own help. `make docs` runs it."""

import inspect
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from typer.core import TyperArgument, TyperGroup, TyperOption
from typer.main import get_command

from probewise.cli.main import app

PATH = Path(__file__).parent / "reference/commands.md"
_INTRODUCTION = """\
# Commands

This page lists every command of `probewise`, as `--help` does. `make docs` writes it from the code.
`probewise --version` prints the version.

A command exits with 2 for bad input, and prints one line that names the cause. It exits with 1 for
any other failure, and with 130 after Ctrl-C. Commands that work with a running service find it
through the [settings](settings.md#settings).
"""


def page() -> str:
    sections = [_section(name, command) for name, command in _commands(get_command(app))]
    return "\n".join([_INTRODUCTION, *sections])


def _commands(group: Any, *words: str) -> Iterator[tuple[str, Any]]:
    """Yields each command below `group`, with its full name."""
    for word, command in group.commands.items():
        if isinstance(command, TyperGroup):
            yield from _commands(command, *words, word)
        elif not command.hidden:
            yield " ".join([*words, word]), command


def _section(name: str, command: Any) -> str:
    parameters = [each for each in command.params if not each.hidden]
    arguments = [_usage(each) for each in parameters if isinstance(each, TyperArgument)]
    usage = " ".join(["probewise", name, *arguments])
    lines = [f"## `{name}`", "", "```sh", usage, "```", "", inspect.cleandoc(command.help or "")]
    if parameters:
        lines += ["", "| Argument or option | Meaning |", "|---|---|", *map(_row, parameters)]
    return "\n".join(lines) + "\n"


def _usage(parameter: TyperArgument | TyperOption) -> str:
    placeholder = parameter.metavar or str(parameter.name).upper().rstrip("_")
    if isinstance(parameter, TyperArgument):
        return placeholder if parameter.required else f"[{placeholder.strip('[]')}]"
    names = " / ".join([*parameter.opts, *parameter.secondary_opts])
    return names if parameter.is_flag else f"{names} {placeholder}"


def _row(parameter: TyperArgument | TyperOption) -> str:
    meaning = parameter.help or ""
    sentences = [meaning]
    if parameter.required:
        sentences.append("Required.")
    elif "default" not in meaning and (default := _default(parameter)):
        sentences.append(f"The default is `{default}`.")
    if parameter.multiple and "Repeat it" not in meaning:
        sentences.append("It may be given several times.")
    if parameter.envvar:
        sentences.append(f"It is also read from `{parameter.envvar}`.")
    cells = [f"`{_usage(parameter)}`", " ".join(sentences).strip()]
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def _default(parameter: TyperArgument | TyperOption) -> str:
    """Returns the default as a user would type it, or nothing if there is none to type."""
    if isinstance(parameter.default, bool):
        return parameter.opts[0] if parameter.default else ""
    if parameter.default in (None, [], ()):
        return ""
    return str(parameter.default)


if __name__ == "__main__":
    PATH.write_text(page(), encoding="utf-8")
