"""`probewise demo --serve`: the lab keeps working, so that the console's pages move."""

import time
from itertools import count

from probewise.broker.clients import redis_client
from probewise.cli.demo.lab import Lab
from probewise.cli.demo.table import PROBLEM, Split
from probewise.cli.output import progress, say
from probewise.cli.stack.launcher import Stack
from probewise.client import Client
from probewise.learn import AcquisitionClassifier, evaluate

_SECONDS_PER_CASE = 1.5


def keep_serving(split: Split, model: AcquisitionClassifier, client: Client, stack: Stack) -> None:
    with progress("Evaluating a second model, which may refer to a person") as report:
        second = model.amend(referral_cost=70)
        figures = evaluate(
            second,
            split.past,
            split.past_labels,
            policies=["auto", "svm-linear", "all", "none"],
            progress=report,
        )
        second.save(stack.folder / "model.probewise", evaluation=figures)
    client.publish(PROBLEM, stack.folder / "model.probewise")
    say(
        f"\nThe console is at {stack.url}. Sign in with this temporary key; Ctrl-C ends it all.",
        "bold",
    )
    say(stack.api_key)
    samples, truth = split.unseen.to_dict("records"), list(split.unseen_labels)
    numbers: dict[str, int] = {}  # of the sample behind each open case's reference
    with redis_client(stack.redis_url) as redis:
        lab = Lab(
            redis,
            lambda reference: samples[numbers[reference]] if reference in numbers else None,
            longest_delay=8,
        )
        for number in count():
            numbers[reference := f"L-{number + 1:05d}"] = number % len(samples)
            client.open_case(PROBLEM, reference)
            until = time.monotonic() + _SECONDS_PER_CASE
            while time.monotonic() < until:
                for message in lab.work():
                    if (
                        message["type"] == "probewise.label"
                        and message["data"]["reference"] in numbers
                    ):
                        outcome = truth[numbers.pop(message["data"]["reference"])]
                        client.post_outcome(message["subject"], outcome)
