"""An evaluation's subgroups and missed cases, in words and as rows of tables."""

from collections.abc import Mapping

from probewise.learn.evaluation.results import MissedCase, SubgroupErrors, WorseSubgroup
from probewise.terms.values import Value
from probewise.wording import listed


def worse_subgroups_warning(found: list[WorseSubgroup]) -> str | None:
    if not found:
        return None
    first, others = found[0], list(dict.fromkeys(each["attribute"] for each in found))[1:]
    also = f" Such a group is also found by {listed(others)}." if others else ""
    return (
        f"The cases with {first['attribute']} {first['subgroup']} fare clearly worse: the wrong "
        "label goes to "
        f"{misses_text(first['inside'])} {first['label']} cases there, and "
        f"{misses_text(first['outside'])} elsewhere.{also}"
    )


def misses_text(errors: SubgroupErrors) -> str:
    share = f" ({errors['miss_rate']['mean']:.1%})" if errors["miss_rate"] else ""
    return f"{errors['missed']:,} of {errors['cases']:,}{share}"


def seen_text(values: Mapping[str, Value]) -> str:
    return ", ".join(
        f"{name} {value:.10g}" if isinstance(value, float) else f"{name} {value or 'blank'}"
        for name, value in values.items()
    )


def skipped_text(case: MissedCase) -> str:
    """Name the tests that a case did not get, with what they would have given."""
    return "; ".join(
        seen_text(values) if list(values) == [test] else f"{test} ({seen_text(values)})"
        for test, values in case["skipped"].items()
    )
