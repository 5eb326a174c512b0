import gc
import weakref

import numpy as np
import pytest

from probewise.deciding.batch import Known
from probewise.deciding.model import Model
from probewise.learn.estimator import model_of
from probewise.policies.model_file import ModelFile
from probewise.store.model_cache import CachedModel, ModelCache, bytes_of
from probewise.terms.amendment import amended
from tests.support.samples import Blend, trained

CASES = [Known({}), Known({"age": 61.0}), Known({"glucose": 131.5, "iron": 11.2})]


def file_of(policy="auto", **more_arrays):
    return ModelFile(model_of(trained(policy)).with_arrays(more_arrays), ["sick", "well"])


def test_an_array_is_weighed_once_however_it_is_reached():
    table = np.zeros(1_000_000)
    assert 8_000_000 < bytes_of({"view": table[:5], "closure": lambda: table}) < 8_010_000


def test_the_models_used_longest_ago_make_room():
    cache, loaded = ModelCache(25_000_000), []

    def use(name):
        cache.get((name, 1), lambda: loaded.append(name) or file_of(big=np.zeros(1_250_000)))

    for name in "abcadab":  # two fit, besides the one that is being loaded
        use(name)
    assert loaded == list("abcdb")


def test_only_the_newest_revision_and_the_last_asked_for_stay():
    cached = CachedModel(file_of())
    terms = cached.file.model.problem
    models = {n: weakref.ref(cached.under(n, lambda: terms)) for n in (1, 2, 3, 6, 4, 5)}
    assert [number for number, model in models.items() if model()] == [6, 5]


@pytest.mark.parametrize("policy", ["auto", Blend()], ids=["mixture", "blend"])
def test_revisions_share_their_tables_and_decide_as_if_alone(policy):
    first = file_of(policy).model
    terms = amended(first.problem, {"prices": {"scan": 0.5}})
    second, alone = first.under(terms), Model(terms, first.policy_class, first.arrays)
    before = first.decide(CASES)
    assert second.decide(CASES) == alone.decide(CASES) != before
    assert bytes_of([first, second]) < bytes_of([first, alone])


def test_a_model_that_has_decided_is_freed_without_a_collection():
    model = file_of().model
    model.decide(CASES)
    mixture = weakref.ref(model._decider._mixture)
    gc.disable()
    try:
        del model
        assert mixture() is None
    finally:
        gc.enable()


def test_a_model_that_grows_while_it_alone_is_used_pushes_out_the_idle_ones(monkeypatch):
    monkeypatch.setattr("probewise.store.model_cache._SECONDS_BETWEEN_WEIGHINGS", -1)
    cache, loaded = ModelCache(25_000_000), []

    def use(name):
        return cache.get(name, lambda: loaded.append(name) or file_of(big=np.zeros(1_000_000)))

    use("idle")
    use("busy").planner = np.zeros(1_500_000)
    idle = weakref.ref(cache._weighed["idle"])
    use("busy")
    assert (idle(), loaded) == (None, ["idle", "busy"])
