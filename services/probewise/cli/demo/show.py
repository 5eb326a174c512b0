"""The demo, from start to finish."""

import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from sklearn.base import clone

from probewise.broker.clients import redis_client
from probewise.cases.history.story import describe_json
from probewise.cli.demo import table
from probewise.cli.demo.lab import Lab
from probewise.cli.demo.serve import keep_serving
from probewise.cli.demo.table import PROBLEM
from probewise.cli.going_live import catch_up
from probewise.cli.learning.summary import say_chart, say_miss_rate_evidence
from probewise.cli.output import progress, say, say_table
from probewise.cli.stack.folders import folder_in_the_way
from probewise.cli.stack.launcher import Stack
from probewise.cli.stack.processes import stopping_on_signals
from probewise.client import Case, Client
from probewise.client._paths import problem_path
from probewise.learn import AcquisitionClassifier, Chart
from probewise.learn.estimator import model_of
from probewise.learn.evaluation.validation import evaluate
from probewise.learn.exports.view import view_of

_MAX_MISS = "10%"  # the table has too few malignant cases to show much less
_CHART_PROBLEM = f"{PROBLEM}-chart"
_SHADOW_PROBLEM = f"{PROBLEM}-shadow"
_CHART_ENDS = 8
_PATIENCE = 60  # seconds without any case finishing


def run_demo(serve: bool, port: int) -> None:
    usual = Path(tempfile.gettempdir())
    parent = "/tmp" if folder_in_the_way(usual / "stack") else usual
    with (
        stopping_on_signals(),
        tempfile.TemporaryDirectory(prefix="probewise-demo-", dir=parent) as folder,
    ):
        say("1. Starting PostgreSQL, Redis, the API and two workers in a temporary folder", "bold")
        with (
            Stack(Path(folder), port=port, workers=2) as stack,
            Client(stack.url, stack.api_key) as client,
        ):
            split = table.load()
            model = _train(split, client, stack.folder / "model.probewise")
            _run_silently(split, client, stack.folder / "model.probewise")
            cases = _run_cases(split, client, stack)
            _tell_one(cases, client)
            _compare(split, model, cases)
            _show_max_miss(split, model)
            _show_chart(split, model, client, stack.folder / "chart.probewise")
            if serve:
                with suppress(KeyboardInterrupt):
                    keep_serving(split, model, client, stack)
    say("\nThe stack has stopped. To keep one running for your own cases: probewise up")


def _train(split: table.Split, client: Client, path: Path) -> AcquisitionClassifier:
    prices = table.illustrative_prices(list(split.past.columns))
    model = AcquisitionClassifier(prices, table.ERROR_COSTS, random_state=0)
    say(
        f"2. Training the default policy on {len(split.past)} cases of the breast-cancer table",
        "bold",
    )
    say("   The prices are illustrative: 2 to 4 a measurement, and a shared fee of 3 for contours.")
    say(
        "   A missed malignancy costs {malignant}, and a false alarm {benign}.".format(
            **table.ERROR_COSTS
        )
    )
    with progress("   Training") as report:
        model.fit(split.past, split.past_labels, progress=report).save(path)
    client.publish(PROBLEM, path)
    return model


def _run_silently(split: table.Split, client: Client, model: Path) -> None:
    say(
        f"3. A silent run in shadow: {len(split.unseen)} unseen cases get every test, as today",
        "bold",
    )
    client.publish(_SHADOW_PROBLEM, model, shadow=True)
    about = {name: {"problem": _SHADOW_PROBLEM, "reference": name} for name in split.unseen.index}
    client.post_results(
        about[name] | {"values": row} for name, row in split.unseen.to_dict("index").items()
    )
    client.post_outcomes(
        about[name] | {"label": truth} for name, truth in split.unseen_labels.items()
    )
    catch_up(client, _SHADOW_PROBLEM, _PATIENCE)
    say("   Nothing is ordered or labelled. The model sees only what it would have ordered.")
    report = client.request("GET", problem_path(_SHADOW_PROBLEM, "shadow"))
    say("\n".join(f"   {sentence}" for sentence in report["shadow"]["summary"]))


def _run_cases(split: table.Split, client: Client, stack: Stack) -> list[Case]:
    say(
        "\n4. Running the same cases live; a simulated lab answers out of order",
        "bold",
    )
    samples = split.unseen.to_dict("index")
    with redis_client(stack.redis_url) as redis, progress("   Labelled") as report:
        lab = Lab(redis, samples.get, longest_delay=0.4)
        labelled: set[str] = set()
        for reference in samples:
            client.open_case(PROBLEM, reference)
        deadline = time.monotonic() + _PATIENCE
        while len(labelled) < len(samples):
            for message in lab.work():
                if message["type"] == "probewise.label":
                    labelled.add(message["subject"])
                    deadline = time.monotonic() + _PATIENCE
            report(len(labelled) / len(samples))
            if time.monotonic() > deadline:
                raise stack.children["worker-1"].failure("is making no progress")
    by_reference = {case.reference: case for case in client.cases(problem=PROBLEM)}
    return [by_reference[reference] for reference in samples]


def _tell_one(cases: list[Case], client: Client) -> None:
    case = min(cases, key=lambda case: abs(len(case.orders) - 3))
    say(f"\nThe story of case {case.reference}, from its history in PostgreSQL", "bold")
    for event in client.history(case.id):
        say(f"  {event.sequence:>2}  {describe_json(event.type, event.data)}")


def _compare(split: table.Split, model: AcquisitionClassifier, cases: list[Case]) -> None:
    truth = list(split.unseen_labels)

    def row(name: str, labels: Sequence[object], spend: float, tests: float) -> list[str]:
        wrong = [true for true, given in zip(truth, labels, strict=True) if true != given]
        errors = sum(table.ERROR_COSTS[true] for true in wrong) / len(truth)
        costs = (f"{cost:.2f}" for cost in (spend, errors, spend + errors))
        return [
            name,
            f"{tests:.1f}",
            *costs,
            str(wrong.count("malignant")),
            str(wrong.count("benign")),
        ]

    spend = float(sum(case.spent for case in cases)) / len(cases)
    tests = sum(len(case.orders) for case in cases) / len(cases)
    rows = [row("Probewise", [case.label for case in cases], spend, tests)]
    for name, policy in (("Test everything", "all"), ("Test nothing", "none")):
        baseline = AcquisitionClassifier(model.prices, model.error_costs, policy)
        run = baseline.fit(split.past, split.past_labels).simulate(
            split.unseen, split.unseen_labels
        )
        rows.append(row(name, list(run.labels), run.mean_spend, run.mean_tests))
    say(f"\nCost per case, and errors, over the {len(cases)} cases", "bold")
    say_table(
        ["", "Tests", "Spend", "Error cost", "Total", "Missed", "False alarms"],
        rows,
        numbers_from=1,
    )


def _show_max_miss(split: table.Split, model: AcquisitionClassifier) -> None:
    say(
        f"\n5. Training again, to a limit that can be signed: --max-miss malignant={_MAX_MISS}",
        "bold",
    )
    tuned = clone(model).set_params(max_miss={"malignant": _MAX_MISS})
    with progress("   Training") as report:
        tuned.fit(split.past, split.past_labels, progress=report)
    say_miss_rate_evidence(tuned)
    run = tuned.simulate(split.unseen, split.unseen_labels)
    answers = run.labels[split.unseen_labels == "malignant"]
    say(
        f"Of the {len(answers)} unseen malignant cases it misses {sum(answers != 'malignant')}. "
        f"It spends {run.mean_spend:.2f} a case, and its total cost is {run.mean_total_cost:.2f}."
    )


def _show_chart(
    split: table.Split, model: AcquisitionClassifier, client: Client, path: Path
) -> None:
    say(f"\n6. Growing a flow chart to read: --policy chart --max-ends {_CHART_ENDS}", "bold")
    chart = clone(model).set_params(policy=Chart(_CHART_ENDS)).fit(split.past, split.past_labels)
    figures = evaluate(chart, split.unseen, split.unseen_labels, prefit=True)
    chart.save(path, evaluation=figures)
    say_chart(view_of(model_of(chart), figures))
    own, other = (each.simulate(split.unseen, split.unseen_labels) for each in (chart, model))
    say(
        f"On the unseen cases its total cost is {own.mean_total_cost:.2f} a case, against "
        f"{other.mean_total_cost:.2f} for the default policy."
    )
    client.publish(_CHART_PROBLEM, path)
    say(f"It is published as the problem {_CHART_PROBLEM}, whose model page draws it.")
