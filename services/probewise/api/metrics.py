"""The Prometheus metrics. They are read from the database, so no process's death loses a count."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from itertools import accumulate
from operator import attrgetter
from typing import Any

import numpy as np
from prometheus_client.core import CounterMetricFamily as Counter
from prometheus_client.core import GaugeMetricFamily as Gauge
from prometheus_client.core import HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from probewise.api.going_live import GAUGES, Reading
from probewise.audit.sealing.sealer import REFUSALS
from probewise.deciding.arrays import Floats
from probewise.deciding.profile import BINS
from probewise.store.totals import BUCKETS
from probewise.usecases.monitoring import Snapshot
from probewise.usecases.totals import by_model, by_problem

Samples = Mapping[Any, Any]  # label values -> amount

_TALLIED: dict[str, tuple[type[Counter | Gauge], str, Sequence[str]]] = {
    "cases_opened": (Counter, "Cases opened.", ["problem"]),
    "cases_finished": (Counter, "Cases that got their first label.", ["problem", "label"]),
    "referrals": (Counter, "Cases referred to a person.", ["problem"]),
    "cases": (Gauge, "Cases by status.", ["problem", "status"]),
    "outcomes": (Gauge, "Labelled cases with a known outcome.", ["problem", "outcome", "label"]),
    "orders": (Counter, "Orders placed.", ["problem", "test"]),
    "orders_expired": (Counter, "Orders that passed their deadline.", ["problem", "test"]),
    "orders_refused": (Counter, "Orders that the lab has refused.", ["problem", "test"]),
    "results": (Counter, "Results applied to cases.", ["problem", "status"]),
    "spend": (Counter, "Charges, by test or fee.", ["problem", "kind", "test"]),
    "finished_spend": (Counter, "Spend on cases that have had a label.", ["problem"]),
    "finished_tests": (Counter, "Tests run on cases that have had a label.", ["problem"]),
    "http_requests": (Counter, "HTTP requests.", ["method", "route", "status"]),
}
_RATES = {  # by the field of a `MissRate`
    "miss_rate_low": ("low", "The live miss rate is at least this."),
    "miss_rate_high": ("high", "The live miss rate is at most this."),
    "false_alarm_rate_low": ("false_alarms.low", "The live false alarm rate is at least this."),
    "false_alarm_rate_high": ("false_alarms.high", "The live false alarm rate is at most this."),
}
_MISSES = {
    "miss_limit": ("limit", "The highest miss rate that the model was trained to."),
    "known_misses": ("known_misses", "Cases with this outcome and another label."),
    "wrong_answers": ("wrong_answers", "Cases with this outcome and another first answer."),
    **_RATES,
}
_SUBGROUPS = {  # by the field of a `LiveSubgroup`
    "subgroup_cases": ("cases", "Cases of a subgroup that have had their answer."),
    "subgroup_spend": ("spend", "Spend per case in a subgroup."),
}
_SAVINGS = {  # by the field of a `Saving`
    "compared_cases": ("cases", "Cases that the service has labelled."),
    "compared_spend": ("spent", "Spend on those cases."),
    "baseline_spend": ("baseline", "What the other practice would have spent on them."),
}
_HISTOGRAMS = {
    "decision_seconds": ("A case's share of its batch's time to decide.", "problem"),
    "result_to_order_seconds": ("From a result's receipt to the order after it.", "problem"),
    "time_to_label_seconds": ("From a case's opening to its first label.", "problem"),
    "http_request_duration_seconds": ("Time to answer, with the wait of long polls.", "route"),
}


class Metrics(Collector):
    def __init__(
        self, snapshot: Snapshot, readings: Sequence[Reading], stall_seconds: float
    ) -> None:
        self._snapshot, self._readings, self._stall_seconds = snapshot, readings, stall_seconds

    def collect(self) -> Iterable[Metric]:
        tallied = self._snapshot.totals
        names = [problem.name for problem in self._snapshot.problems]
        families = [*self._live(names), *self._drift(), *self._misses(), self._reinstated()]
        families += [*self._standing(), *self._savings(), *self._subgroups(), *self._going_live()]
        for name, (kind, text, labels) in _TALLIED.items():
            zeros = {(problem,): 0 for problem in names if labels == ["problem"]}
            families.append(_family(kind, name, text, labels, zeros | tallied[name]))
        families += (_histogram(name, *about, tallied[name]) for name, about in _HISTOGRAMS.items())
        return families

    def _standing(self) -> Iterator[Metric]:
        found = by_problem(self._snapshot.cases).items()
        labels = {(name, label): n for name, each in found for label, n in each.labels.items()}
        yield _family(Gauge, "labels", "Cases by their label now.", ["problem", "label"], labels)
        spent = {(name, status): n for name, each in found for status, n in each.spent.items()}
        text = "Spend by the status of its case."
        yield _family(Gauge, "case_spend", text, ["problem", "status"], spent)

    def _savings(self) -> Iterator[Metric]:
        savings = {}
        for (problem, version), figures in by_model(self._snapshot.cases).items():
            savings[problem, str(version), "every_test"] = figures.against_every_test
            savings[problem, str(version), "today"] = figures.against_today
        for name, (field, text) in _SAVINGS.items():
            samples = {key: getattr(each, field) for key, each in savings.items() if each.cases}
            yield _family(Gauge, name, text, ["problem", "model_version", "against"], samples)

    def _drift(self) -> Iterator[Metric]:
        """For active models: the values seen in each bin, and those that training would predict."""
        snapshot = self._snapshot
        active = {(problem.name, str(problem.active_model)) for problem in snapshot.problems}
        counts: dict[tuple[str, str], Floats] = defaultdict(lambda: np.zeros((2, BINS)))
        for (problem, version, attribute, source, place), count in snapshot.totals[
            "values"
        ].items():
            if (problem, version) in active:
                profile = snapshot.profiles[problem]
                observed, expected = counts[problem, attribute]
                observed[int(place)] += float(count)
                expected += float(count) * profile[attribute, source]
        labels = ["problem", "attribute"]
        for row, name in enumerate(("observed", "expected")):
            samples = {
                (*key, str(b)): both[row, b] for key, both in counts.items() for b in range(BINS)
            }
            yield _family(
                Counter, f"values_{name}", f"Values {name} in each bin.", [*labels, "bin"], samples
            )
        distances = {
            key: np.abs(seen - due).sum() / 2 / seen.sum() for key, (seen, due) in counts.items()
        }
        yield _family(Gauge, "drift", "Total variation distance from training.", labels, distances)

    def _misses(self) -> Iterator[Metric]:
        """Yield the metrics on the active models' misses."""
        for name, (field, text) in _MISSES.items():
            samples = {
                (problem, rate.outcome): value
                for problem, rates in self._snapshot.miss_rates.items()
                for rate in rates
                if (value := attrgetter(field)(rate)) is not None
            }
            yield _family(Gauge, name, text, ["problem", "outcome"], samples)
        current = {(name,): e["current"] for name, e in self._snapshot.evidence.items() if e}
        text = "Whether the evidence for the maximum miss rate is for the terms in force."
        yield _family(Gauge, "miss_limit_evidence_current", text, ["problem"], current)
        shown = {
            (name, label): each["false_alarms_high"]
            for name, evidence in self._snapshot.evidence.items()
            for label, each in (evidence["labels"] if evidence else {}).items()
            if each["false_alarms_high"] is not None
        }
        text = "The highest false alarm rate that the cases held out in training allowed for."
        yield _family(Gauge, "false_alarm_rate_expected", text, ["problem", "outcome"], shown)

    def _subgroups(self) -> Iterator[Metric]:
        labels = ["problem", "attribute", "subgroup"]
        found = {
            (problem, each.attribute, each.subgroup): each
            for problem, subgroups in self._snapshot.subgroups.items()
            for each in subgroups
        }
        for name, (field, text) in _SUBGROUPS.items():
            amounts = {key: getattr(each, field) for key, each in found.items()}
            yield _family(Gauge, name, text, labels, amounts)
        for name, (field, text) in _RATES.items():
            samples = {
                (*key, rate.outcome): attrgetter(field)(rate)
                for key, each in found.items()
                for rate in each.misses
            }
            yield _family(Gauge, f"subgroup_{name}", text, [*labels, "outcome"], samples)

    def _going_live(self) -> Iterator[Metric]:
        for name, (text, labels) in GAUGES.items():
            samples = {each.labels: each.value for each in self._readings if each.gauge == name}
            yield _family(Gauge, name, text, ["problem", "model_version", *labels], samples)

    def _reinstated(self) -> Metric:
        samples = {(p, test): 1 for p, tests in self._snapshot.reinstated.items() for test in tests}
        text = "A skipped test that has failed, and now runs for every unit."
        return _family(Gauge, "test_reinstated", text, ["problem", "test"], samples)

    def _live(self, names: list[str]) -> Iterator[Metric]:
        def gauge(name: str, text: str, rows: Iterable[Sequence[Any]]) -> Metric:
            samples = {(problem,): 0 for problem in names}
            for problem, value in rows:
                # A held message can name any problem, and a caller's text must not become a label.
                key = (problem if problem in names else "",)
                samples[key] = samples.get(key, 0) + value
            return _family(Gauge, name, text, ["problem"], samples)

        depths = self._snapshot.inbox
        yield gauge(
            "inbox_depth", "Inputs that wait for a worker.", ((r.problem, r.inputs) for r in depths)
        )
        yield gauge(
            "inbox_oldest_age_seconds",
            "Age of the oldest of them.",
            ((r.problem, r.oldest_seconds) for r in depths),
        )
        yield gauge(
            "cases_set_aside",
            "Cases that workers cannot handle.",
            ((r.problem, r.cases_set_aside) for r in depths),
        )
        yield gauge("held_results", "Messages held with a reason.", self._snapshot.held.items())
        yield gauge(
            "overdue_orders",
            "Open orders past their deadline.",
            self._snapshot.overdue_orders.items(),
        )
        patience, known = self._stall_seconds, self._snapshot.workers
        alive = {(): sum(w.seen_ago < patience and w.decides for w in known)}
        yield _family(Gauge, "workers_alive", "Live workers that decide cases.", [], alive)
        refusing = {(): sum(w.seen_ago < patience and w.sealing in REFUSALS for w in known)}
        yield _family(
            Gauge, "workers_refusing_to_seal", "Workers that sign no checkpoint.", [], refusing
        )
        of_jobs = {(): sum(w.seen_ago < patience and w.runs_jobs for w in known)}
        yield _family(Gauge, "workers_running_jobs", "Live workers that take jobs.", [], of_jobs)
        open_jobs = {(s,): self._snapshot.jobs.get(s, 0) for s in ("queued", "waiting", "running")}
        yield _family(Gauge, "jobs", "Jobs that have not ended.", ["status"], open_jobs)
        silences = {(worker.name,): worker.seen_ago for worker in known}
        yield _family(
            Gauge, "worker_silence_seconds", "Since a worker was heard from.", ["worker"], silences
        )


def _family(
    kind: type[Counter | Gauge], name: str, text: str, labels: Sequence[str], samples: Samples
) -> Metric:
    family = kind(f"probewise_{name}", text, labels=labels)
    for values, amount in sorted(samples.items()):
        family.add_metric(values, float(amount))
    return family


def _histogram(
    name: str, text: str, label: str, samples: Mapping[tuple[str, ...], Decimal]
) -> Metric:
    family, edges = (
        HistogramMetricFamily(f"probewise_{name}", text, labels=[label]),
        BUCKETS[name],
    )
    for value in sorted({labels[0] for labels in samples}):
        counts = accumulate(float(samples.get((value, str(edge)), 0)) for edge in edges)
        buckets = list(zip(map(floatToGoString, edges), counts, strict=True))
        family.add_metric([value], buckets, float(samples.get((value, "sum"), 0)))
    return family
