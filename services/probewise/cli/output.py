"""What the command prints. Users' text is never read as markup or as terminal controls."""

import json
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from probewise.wording import one_line

if TYPE_CHECKING:
    from probewise.training.replay.estimates import Interval

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")]
_QUIET_SECONDS = 5  # between lines of progress, when there is no terminal


def plain(text: object) -> str:
    """Make text safe to print, keeping its line feeds.

    So a user's text within it must have passed `one_line`.
    """
    return "\n".join(map(one_line, str(text).split("\n")))


def say(text: str = "", style: str = "") -> None:
    Console().print(Text(plain(text), style), soft_wrap=True)


def complain(text: str) -> None:
    print(plain(text), file=sys.stderr)


def say_json(document: Any) -> None:
    print(json.dumps(document, indent=2, default=lambda shape: shape.model_dump(mode="json")))


def say_table(
    header: Sequence[str], rows: Iterable[Sequence[object]], *, numbers_from: int | None = None
) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for index, name in enumerate(header):
        is_number = numbers_from is not None and index >= numbers_from
        table.add_column(
            Text(one_line(name)), justify="right" if is_number else "left", overflow="fold"
        )
    for row in rows:
        table.add_row(*(Text("" if cell is None else one_line(cell)) for cell in row))
    Console(width=None if sys.stdout.isatty() else 200).print(table)


@contextmanager
def progress(title: str) -> Iterator[Callable[[float], None]]:
    """Show progress, and yield a function that takes the share done.

    Without a terminal, it prints a line at each quarter, and every few seconds.
    """
    console = Console(stderr=True)
    if not console.is_terminal:
        started = last_line = time.monotonic()
        quarters = 0

        def report(share: float) -> None:
            nonlocal last_line, quarters
            now = time.monotonic()
            is_news = int(share * 4) > quarters and now - started > 0.5
            if is_news or now - last_line >= _QUIET_SECONDS:
                last_line, quarters = now, int(share * 4)
                complain(f"{title}: {int(share * 100)}%")

        yield report
        return
    columns = (
        TextColumn(title, markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
    )
    with Progress(*columns, console=console, transient=True) as bar:
        task = bar.add_task(title, total=1)
        yield lambda share: bar.update(task, completed=share)


def interval_text(interval: "Interval | None", text: Callable[[float], str]) -> str:
    if interval is None:
        return "not known"
    mean, low, high = (text(interval[end]) for end in ("mean", "low", "high"))
    return mean if low == high else f"{mean} ({low} to {high})"
