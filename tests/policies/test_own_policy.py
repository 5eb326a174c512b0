"""A user's own policy trains, evaluates and decides, and opens wherever it is registered."""

import os
import subprocess
import sys
from dataclasses import dataclass, replace

import numpy as np
import pytest

from probewise.errors import InputError
from probewise.learn import (
    AcquisitionClassifier,
    Auto,
    Policy,
    PolicyDecisions,
    evaluate,
    register_policy,
)
from probewise.policies.registry import POLICIES
from tests.support.samples import clinic, fit

X, y = clinic()


@dataclass
class ScanOnly(Policy):
    """Orders the scan, and calls it sick above a limit."""

    name = "scan-only"
    limit: float = 1.0

    def fit(self, training):
        return {"limit": np.array(self.limit)}

    @staticmethod
    def bind(arrays, tariff):
        return ScanDecider(arrays["limit"], tariff)


@dataclass
class ScanDecider:
    limit: float
    tariff: object

    def decide(self, cases, offer):
        is_well = ~(cases.values[:, self.tariff.problem.columns["scan"]] > self.limit)
        order = offer.open & (np.array(self.tariff.tests) == "scan")
        return PolicyDecisions(order, is_well.astype(int), np.eye(2)[is_well.astype(int)])


class NeverOrders(Auto):
    @staticmethod
    def bind(arrays, tariff):
        auto = Auto.bind(arrays, tariff)

        class Decider:
            def decide(self, cases, offer):
                return replace(auto.decide(cases, offer), order=np.zeros_like(offer.open))

        return Decider()


@pytest.fixture(autouse=True)
def registry():
    ours = dict(POLICIES)
    yield
    POLICIES.clear()
    POLICIES.update(ours)


def test_it_trains_decides_and_keeps_to_the_terms_without_being_registered():
    model = fit(ScanOnly(limit=2))
    assert model.decide({}).order == ("scan",)
    assert [model.decide({"scan": value}).label for value in (1.9, 2.1)] == ["well", "sick"]
    assert model.decide({}).reasons["policy"] == "scan-only"
    assert model.amend(budget=29).decide({}).order == ()


def test_it_is_evaluated_beside_ours():
    figures = evaluate(fit(), X, y, policies=[ScanOnly(), "none"], folds=2)
    [own] = [row for row in figures["policies"] if row["policy"] == "scan-only"]
    misses, alarms = ((y == "sick") & (X.scan <= 1)).sum(), ((y == "well") & (X.scan > 1)).sum()
    assert own["total_cost"]["mean"] == pytest.approx(30 + (600 * misses + 200 * alarms) / 300)


def test_its_file_opens_once_it_is_registered(tmp_path):
    fit(ScanOnly(limit=2)).save(tmp_path / "model")
    with pytest.raises(InputError, match=r"unknown policy 'scan-only'.*register_policy"):
        AcquisitionClassifier.load(tmp_path / "model")
    register_policy(ScanOnly)
    assert AcquisitionClassifier.load(tmp_path / "model").decide({"scan": 1.9}).label == "well"
    assert fit("scan-only").decide({"scan": 1.9}).label == "sick"


@pytest.mark.slow
def test_an_installed_package_registers_it_for_every_process(tmp_path):
    fit(ScanOnly(limit=2)).save(tmp_path / "model")
    (package := tmp_path / "lab-1.dist-info").mkdir()
    (package / "METADATA").write_text("Metadata-Version: 2.1\nName: lab\nVersion: 1\n")
    (package / "entry_points.txt").write_text(
        "[probewise.policies]\nscan-only = tests.policies.test_own_policy:ScanOnly\n"
    )
    script = (
        "import sys, pathlib; from probewise.policies.model_file import read_model; "
        "from probewise.deciding.batch import Known; "
        "print(read_model(pathlib.Path(sys.argv[1])).model.decide([Known({})])[0].order)"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", script, tmp_path / "model"],
        env=os.environ | {"PYTHONPATH": str(tmp_path)},
        text=True,
    )
    assert printed == "('scan',)\n"


def test_a_subclass_decides_by_its_own_bind_and_its_file_does_not_open_as_the_parent(tmp_path):
    assert fit("auto").decide({}).order
    model = fit(NeverOrders())
    assert model.decide({}).order == model.amend(budget=100).decide({}).order == ()
    model.save(tmp_path / "model")
    with pytest.raises(InputError, match="unknown policy 'NeverOrders'"):
        AcquisitionClassifier.load(tmp_path / "model")


def test_the_name_of_another_policy_cannot_be_taken(tmp_path):
    class Impostor(ScanOnly):
        name = "auto"

    for attempt in (
        lambda: register_policy(Impostor),
        lambda: fit(Impostor()).save(tmp_path / "m"),
    ):
        with pytest.raises(InputError, match="give Impostor a name of its own"):
            attempt()
    assert not list(tmp_path.iterdir())


def test_a_bind_that_needs_the_policys_options_is_refused():
    with pytest.raises(TypeError, match="must be a static method"):
        type("Mine", (Auto,), {"bind": lambda self, arrays, tariff: None})


def test_what_does_not_keep_to_the_protocol_is_named_in_training():
    class KeepsAnObject(ScanOnly):
        def fit(self, training):
            return {"limit": object()}

    class OneOrderForAll(ScanOnly):
        @staticmethod
        def bind(arrays, tariff):
            class Decider(ScanDecider):
                def decide(self, cases, offer):
                    return replace(super().decide(cases, offer), order=offer.open[0])

            return Decider(1, tariff)

    with pytest.raises(InputError, match="'limit', which is not an array of numbers"):
        fit(KeepsAnObject())
    with pytest.raises(InputError, match=r"order is an array of booleans, of shape \(2, 5\)"):
        fit(OneOrderForAll())
