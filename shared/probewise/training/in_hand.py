"""Takes the values in hand out of a problem's tests, since skipping them would save nothing."""

from collections.abc import Callable, Container

from probewise.errors import InputError
from probewise.terms.problem import Problem


def with_values_in_hand(declared: Problem, spelled: Callable[[str], str]) -> Problem:
    """Return the problem without the tests, fees and orders that its `known` values make needless.

    `known` may name a panel, which stands for its attributes. `spelled` gives an attribute's name
    as the table has it. Each test's attributes must be spelled so already.
    """
    if not declared.known:
        return declared
    panels = {name: test.attributes for name, test in declared.tests.items()}
    known = dict.fromkeys(a for name in declared.known for a in panels.get(name, [spelled(name)]))
    paid = declared.fees_shown_by(dict.fromkeys(known, 0.0))
    done = {name for name, attributes in panels.items() if known.keys() >= set(attributes)}
    if len(done) == len(panels):
        raise InputError("names every attribute, so no test is left to decide on", field="known")

    def rest(names: tuple[str, ...], gone: Container[str]) -> tuple[str, ...]:
        return tuple(name for name in names if name not in gone)

    tests = {
        name: test.model_copy(
            update={
                "attributes": rest(test.attributes, known),
                "fees": rest(test.fees, paid),
                "requires": rest(test.requires, done),
            }
        )
        for name, test in declared.tests.items()
        if name not in done
    }
    rules = (rule.model_copy(update={"order": rest(rule.order, done)}) for rule in declared.rules)
    codes = [test.code for name, test in declared.tests.items() if name in done and test.code]
    return declared.replaced(
        known=tuple(known),
        tests=tests,
        fees={name: fee for name, fee in declared.fees.items() if name not in paid},
        rules=[rule for rule in rules if rule.order or rule.label is not None],
        opened_by=tuple(dict.fromkeys([*declared.opened_by, *codes])),
    )
