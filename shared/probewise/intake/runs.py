"""Divides a batch where the order of its messages matters, so that the rest share statements."""

from collections.abc import Iterator, Sequence

from probewise.intake.logged_units import is_logged_unit
from probewise.intake.messages import Address, Opening
from probewise.intake.stages import Handled, Parsed


def independent_runs(messages: Sequence[Parsed | Handled]) -> Iterator[list[Parsed | Handled]]:
    """Split messages into runs that can each be handled as one batch.

    Within a run, no other message names a reference that an opening takes.

    A rework, a station's report and a log can end another case, so each is a run of its own.
    """
    run: list[Parsed | Handled] = []
    taken: set[str] = set()
    named: set[str] = set()
    for each in messages:
        message = each.message if isinstance(each, Parsed) else None
        if message is None:
            run.append(each)
            continue
        is_plain_opening = isinstance(message, Opening) and message.supersedes is None
        stands_alone = not (is_plain_opening or isinstance(message, Address))
        stands_alone |= is_logged_unit(message)
        references = message.references if isinstance(message, Address) else [message.reference]
        own = set(filter(None, references))
        if run and (stands_alone or own & (named if is_plain_opening else taken)):
            yield run
            run, taken, named = [], set(), set()
        if stands_alone:
            yield [each]
            continue
        run.append(each)
        named |= own
        taken |= own if is_plain_opening else set()
    if run:
        yield run
