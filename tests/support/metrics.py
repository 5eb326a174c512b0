"""Reads what `/metrics` says of one problem."""

from prometheus_client.parser import text_string_to_metric_families


def samples_of(text, problem):
    """The shared stack has hundreds of other problems, whose lines are slow to parse."""
    lines = [line for line in text.splitlines(True) if line[0] == "#" or f'"{problem}"' in line]
    families = text_string_to_metric_families("".join(lines))
    found = (sample for family in families for sample in family.samples)
    return [sample for sample in found if sample.labels.get("problem") == problem]


def samples(text, problem):
    """Values, by the metric's short name and its other labels."""
    return {
        (
            s.name.removeprefix("probewise_"),
            *(v for k, v in sorted(s.labels.items()) if k != "problem"),
        ): s.value
        for s in samples_of(text, problem)
    }
