"""The option and the table with which commands deal with the tests that a line's model skips."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

from typer import Option

from probewise.cli.output import say, say_table
from probewise.wording import counted, rate_text

if TYPE_CHECKING:
    from probewise.deciding.model import Model
    from probewise.deciding.skips import Skip

AcceptSkips = Annotated[
    bool, Option("--accept-skips", help="Confirm that no skipped test prepares a later one.")
]


def say_skips(skips: "Sequence[Skip]", who: str = "The model") -> None:
    from probewise.deciding.skips import SIDE_EFFECTS

    if not skips:
        return
    say(f"\n{who} skips {counted(len(skips), 'test')}, for some units or all. {SIDE_EFFECTS}")
    rows = (
        [each["test"], f"{each['seconds_saved']:,.3f}", rate_text(each["share_of_saving"])]
        for each in skips
    )
    say_table(["Skipped test", "Seconds saved", "Share of the saving"], rows, numbers_from=1)
    say()


def say_skips_of(model: "Model") -> None:
    """List a model's skips, and bound the escapes of its fixed plan."""
    from probewise.deciding.skips import skips_of
    from probewise.learn.exports.plan import bound_sentence, has_plan

    say_skips(skips := skips_of(model))
    if skips and has_plan(model):
        say(f"By its fixed plan: {bound_sentence(model)}")
