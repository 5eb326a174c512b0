"""The vectorised planners against the equations of docs/explanation/auto.md, in plain loops."""

import math
from functools import cache
from itertools import combinations, product

import numpy as np
import pytest

from probewise.deciding.batch import Batch, Known
from probewise.deciding.model import Model
from probewise.errors import InputError
from probewise.learn import Auto
from probewise.policies.auto import constants
from probewise.policies.auto.lookahead.tree import OutcomeTables, Tree
from probewise.policies.auto.network.descent import gradients
from probewise.terms.problem import Problem
from probewise.terms.problem_checks import checked

NAMES, LABELS, SIZES = ["a", "b", "c", "d"], ["x", "y", "z"], [2, 3, 2, 3]
PRICES = {"a": 3, "b": 8, "c": 5, "d": 11}
LOSS = [[0, 300, 500], [100, 0, 200], [700, 250, 0]]
OF_COMPONENT = [0, 0, 1, 1, 1, 2, 2]
TERMS = {
    "plain": {},
    "a budget": {"budget": 14},
    "a referral": {"referral_cost": 130},
    "a cost per round": {"round_cost": 4},
    "two rounds": {"max_rounds": 2},
    "a fee": {
        "fees": {"draw": 9},
        "tests": {name: {"price": 2, "fees": ["draw"] * (name != "a")} for name in NAMES},
    },
    "a test that requires another": {
        "tests": {name: {"price": 3, "requires": ["a"] * (name == "c")} for name in NAMES}
    },
    "panels that overlap": {
        "tests": {
            "p": {"price": 5, "attributes": ["a", "b"]},
            "q": {"price": 7, "attributes": ["b", "c"]},
            "d": {"price": 2},
        }
    },
}


def problem_with(terms):
    tests = terms.get("tests") or {name: {"price": price} for name, price in PRICES.items()}
    document = {
        **terms,
        "attributes": {name: {"kind": "number"} for name in NAMES},
        "labels": LABELS,
        "tests": {name: {"attributes": [name], **test} for name, test in tests.items()},
        "error_costs": {
            true: dict(zip(LABELS, row, strict=True))
            for true, row in zip(LABELS, LOSS, strict=True)
        },
    }
    return checked(Problem.model_validate(document))


class Mixture:
    """Equation 1 with random numbers. A value is the number of its bin."""

    def __init__(self, seed):
        rng = np.random.default_rng(seed)
        self.weights = rng.dirichlet(np.full(7, 5))
        tables = [0.9 * rng.dirichlet(np.full(size, 0.5), 7) + 0.1 / size for size in SIZES]
        self.chances = dict(zip(NAMES, tables, strict=True))
        self.arrays = {
            "cuts": np.array([[0.5, np.inf], [0.5, 1.5]] * 2),
            "weights": self.weights,
            "component_labels": np.array(OF_COMPONENT),
            "unobtainable": np.zeros(4),
        }

    def components(self, seen):
        """Equation 2, before it is scaled."""
        return [
            weight * math.prod(self.chances[name][k, value] for name, value in seen)
            for k, weight in enumerate(self.weights)
        ]


def by_label(weights):
    return [sum(w for w, c in zip(weights, OF_COMPONENT, strict=True) if c == y) for y in range(3)]


def stop_cost(chances):
    return min(sum(p * LOSS[true][given] for true, p in enumerate(chances)) for given in range(3))


def doubt(chances):
    staked = [p * max(row) for p, row in zip(chances, LOSS, strict=True)]
    return -sum(each * math.log(each / sum(staked)) for each in staked)


def recursion(mixture, problem, most_tests=4):
    """Equations 6 to 8. Gives the cost of a move, from (tests run, values seen, rounds taken)."""
    together = most_tests if problem.round_cost or problem.max_rounds else 1

    def moves(done, rounds):
        ready = [
            t for t in problem.tests if t not in done and done >= set(problem.tests[t].requires)
        ]
        return [
            frozenset(move)
            for size in range(1, min(together, most_tests - len(done)) + 1)
            for move in combinations(ready, size)
            if rounds != problem.max_rounds
            and problem.price_of(done | set(move)) <= (problem.budget or math.inf)
        ]

    @cache
    def value(done, seen, rounds):
        weights = mixture.components(seen)
        stop = min(stop_cost(by_label(weights)) / sum(weights), problem.referral_cost or math.inf)
        return min([float(stop), *(cost(done, seen, rounds, m) for m in moves(done, rounds))])

    def cost(done, seen, rounds, move):
        new = sorted({a for test in move for a in problem.tests[test].attributes} - {*dict(seen)})
        total = float(problem.price_of(done | move) - problem.price_of(done) + problem.round_cost)
        for values in product(*(range(SIZES[NAMES.index(name)]) for name in new)):
            after = seen | frozenset(zip(new, values, strict=True))
            chance = sum(mixture.components(after)) / sum(mixture.components(seen))
            total += chance * value(done | move, after, rounds + 1)
        return total

    return moves, cost, value


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("terms", TERMS.values(), ids=TERMS)
def test_the_lookahead_takes_the_recursions_best_move_in_every_state_that_it_reaches(terms, seed):
    mixture, problem = Mixture(seed), problem_with(terms)
    arrays = mixture.arrays | {
        "chances": np.hstack(list(mixture.chances.values())),
        "information": np.ones(4),
        "rows": np.array(4000),
        "planner": np.array(2),
    }
    model, (moves, cost, value) = Model(problem, Auto, arrays), recursion(mixture, problem)
    states, visited = [(frozenset(), frozenset(), 0)], 0
    while states:
        done, seen, rounds = state = states.pop()
        known = Known(dict(seen), done, spent=problem.price_of(done), rounds=rounds)
        [decision], visited = model.decide([known]), visited + 1
        stop, move = decision.reasons["expected_cost_of_stopping"], frozenset(decision.order)
        assert (cost(*state, move) if move else stop) == pytest.approx(value(*state), abs=1e-3)
        for candidate in decision.reasons["candidates"]:
            if (alone := frozenset([candidate["test"]])) in moves(done, rounds):
                stated = stop - candidate["expected_saving"] + float(candidate["price"])
                assert stated == pytest.approx(cost(*state, alone), abs=1e-3)
        new = sorted({a for test in move for a in problem.tests[test].attributes} - {*dict(seen)})
        for values in product(*(range(SIZES[NAMES.index(name)]) for name in new)) if move else ():
            states.append((done | move, seen | set(zip(new, values, strict=True)), rounds + 1))
    assert visited > 2


@pytest.mark.parametrize("terms", ["plain", "a fee", "a cost per round"])
@pytest.mark.parametrize("depth", [2, 3])
def test_a_tree_that_is_cut_short_gives_the_recursion_to_its_depth(terms, depth):
    mixture, problem = Mixture(0), problem_with(TERMS[terms])
    tariff = Model(problem, Auto, {}).tariff
    parts = {test: frozenset([test]) for test in range(4)}
    tree = Tree(OutcomeTables(parts, list(mixture.chances.values())), depth, tariff)
    joint = [by_label(mixture.weights * state) for state in tree.table.T]
    chance, stopping = (np.array([list(map(f, joint))]) for f in (sum, stop_cost))
    [costs] = tree.costs(chance, stopping, tariff.offer(Batch.blank(problem, 1)), slice(None))
    cost, nothing = recursion(mixture, problem, depth)[1], frozenset()
    moves = [frozenset(np.array(NAMES)[move].tolist()) for move in tree.first_moves]
    assert costs == pytest.approx([cost(nothing, nothing, 0, move) for move in moves])


@pytest.mark.parametrize("seen", [{}, {"b": 2}, {"a": 1, "d": 0}, {"a": 0, "b": ">1"}], ids=str)
def test_the_planner_of_release_2_gives_the_probabilities_and_savings_of_its_equations(seen):
    mixture, rng = Mixture(1), np.random.default_rng(2)
    prior, bias, trust = [0.2, 0.5, 0.3], [0.1, -0.2, 0], [[0.5, 0.1, 0.3, 0.2], [0, 0.4, 0.4, 0.3]]
    shapes = {"inputs": (10, 5), "first_bias": 5, "second": (5, 5), "second_bias": 5}
    shapes |= {"output": (5, 3), "output_bias": 3}
    net = {name: rng.normal(size=shape) for name, shape in shapes.items()}
    importance, failing = rng.dirichlet(np.ones(4), 7), [0, 0, 0.2, 0]
    arrays = mixture.arrays | {
        "log_chances": np.log(np.hstack(list(mixture.chances.values()))).T,
        "shares": np.array([0.5, 0.5, 0.2, 0.2, 0.6] * 2),
        "is_category": np.zeros(4, bool),
        "component_mixtures": np.zeros(7, int),
        "component_families": np.zeros(7, int),
        "unobtainable": np.array(failing),
        "importance": importance,
        "prior": np.array(prior),
        "trust": np.array(trust),
        "bias": np.array(bias),
        "gain_shares": np.array([0.6, 0.3]),
        "stopping": np.array([0.9, 0.5]),
        "planner": np.array(3),
    }
    arrays |= {f"network_0_{name}": array for name, array in net.items()}
    [decision] = Model(problem_with({}), Auto, arrays).decide([Known(seen)])

    def base_models(seen):
        weights, first = mixture.weights.copy(), net["first_bias"].copy()
        for name, value in seen.items():
            bins, shares = ([1, 2], [0.25, 0.75]) if value == ">1" else ([value], [1])
            weights *= mixture.chances[name][:, bins].sum(axis=1)
            first += shares @ net["inputs"][sum(SIZES[: NAMES.index(name)]) + np.array(bins)]
        second = (first.clip(0) @ net["second"] + net["second_bias"]).clip(0)
        odds = [np.array(by_label(weights)), np.exp(second @ net["output"] + net["output_bias"])]
        return weights, [-s * np.log(1 - np.log(p / p.sum()) / s) for s in (2, 30) for p in odds]

    (weights, votes), (_, at_first), late = (
        base_models(seen),
        base_models({}),
        len(seen) / (len(seen) + 5),
    )
    logs = np.log(prior) + late * np.array(bias)
    for m in range(4):
        logs += ((1 - late) * trust[0][m] + late * trust[1][m]) * (votes[m] - at_first[m])
    q = np.exp(logs) / np.exp(logs).sum()
    assert list(decision.probabilities.values()) == pytest.approx(q, abs=1e-6)

    weights *= (q / by_label(weights))[OF_COMPONENT]
    savings = {}
    for at, name in enumerate(NAMES):
        after = [by_label(weights * outcome) for outcome in mixture.chances[name].T]
        direct = 0.6 * (stop_cost(q) - sum(map(stop_cost, after)))
        direct += 0.4 * (doubt(q) - sum(map(doubt, after)))
        gain = (1 - failing[at]) * (0.7 * direct + 0.3 * doubt(q) * (weights @ importance[:, at]))
        savings[name] = gain * 0.9 / (1 + 0.5 * len(seen))
    savings = {name: saving for name, saving in savings.items() if name not in seen}
    stated = {each["test"]: each["expected_saving"] for each in decision.reasons["candidates"]}
    assert stated == pytest.approx(savings, abs=1e-3)
    best = max(savings, key=lambda name: savings[name] / PRICES[name])
    assert decision.order == ((best,) if savings[best] > PRICES[best] else ())


@pytest.mark.parametrize("seen", [{}, {"b": 2}, {"a": 1, "d": 0}, {"a": 0, "b": ">1"}], ids=str)
def test_the_greedy_planner_gives_the_probabilities_and_savings_of_its_equations(seen, monkeypatch):
    monkeypatch.setattr(constants, "FEW_TESTS", 3)  # or it would look ahead
    mixture, rng = Mixture(1), np.random.default_rng(2)
    shapes = {"inputs": (10, 5), "first_bias": 5, "second": (5, 5), "second_bias": 5}
    shapes |= {"output": (5, 3), "output_bias": 3}
    net = {name: rng.normal(size=shape) for name, shape in shapes.items()}
    importance, failing = rng.dirichlet(np.ones(4), 7), [0, 0, 0.2, 0]
    prior = np.array(by_label(mixture.weights))
    arrays = mixture.arrays | {
        "chances": np.hstack(list(mixture.chances.values())),
        "network_cuts": mixture.arrays["cuts"],
        "bin_inputs": net["inputs"],
        "is_category": np.zeros(4, bool),
        "sharp_edges": np.zeros(0, int),
        "unobtainable": np.array(failing),
        "importance": importance,
        "prior": prior,
        "half_way": np.array(2.0),
        "mixtures_vote": np.array(0.3),
        "gain_shares": np.array([[0.9, 0.1], [0.4, 0.3]]),
        "stopping": np.array([0.9, 0.5]),
        "planner": np.array(4),
    }
    arrays |= {f"network_{name}": array for name, array in net.items()}
    [decision] = Model(problem_with({}), Auto, arrays).decide([Known(seen)])

    def pooled(of_mixture, seen):
        first, count = net["first_bias"], 0
        for name, value in seen.items():
            bins = [1, 2] if value == ">1" else [value]
            shares = mixture.weights @ mixture.chances[name][:, bins]
            inputs = net["inputs"][sum(SIZES[: NAMES.index(name)]) + np.array(bins)]
            amount = 1 - shares.sum() ** 2 if value == ">1" else 1
            first, count = first + amount * shares @ inputs / shares.sum(), count + amount
        second = (first.clip(0) @ net["second"] + net["second_bias"]).clip(0)
        p, f = np.array(of_mixture) / sum(of_mixture), second @ net["output"] + net["output_bias"]
        cautious = ((1 - np.log(prior) / 5) / (1 - np.log(p) / 5)) ** 5
        late = count / (count + 2)
        odds = p ** (1 - late) * ((prior * cautious) ** 0.3 * np.exp(f) ** 0.7) ** late
        return odds / odds.sum()  # (11)

    weights = mixture.weights.copy()
    for name, value in seen.items():
        weights *= mixture.chances[name][:, [1, 2] if value == ">1" else [value]].sum(axis=1)
    q = pooled(by_label(weights), seen)
    assert list(decision.probabilities.values()) == pytest.approx(q, abs=1e-6)

    weights *= (q / by_label(weights))[OF_COMPONENT]  # (12)
    tests = stop_cost(prior) / 6.5  # the median price
    myopic, indirect = (a + (b - a) * tests / (tests + 25) for a, b in ((0.9, 0.4), (0.1, 0.3)))
    savings = {}
    for at, name in enumerate(NAMES):
        joints = [by_label(weights * outcome) for outcome in mixture.chances[name].T]
        after = np.array([sum(j) * pooled(j, seen | {name: b}) for b, j in enumerate(joints)])
        after *= q / after.sum(axis=0)
        direct = myopic * (stop_cost(q) - sum(map(stop_cost, after)))
        direct += (1 - myopic) * (doubt(q) - sum(map(doubt, after)))
        gain = (1 - indirect) * direct + indirect * doubt(q) * (weights @ importance[:, at])
        savings[name] = (1 - failing[at]) * gain * 0.9 / (1 + 0.5 * len(seen))  # (13), (14)
    savings = {name: saving for name, saving in savings.items() if name not in seen}
    stated = {each["test"]: each["expected_saving"] for each in decision.reasons["candidates"]}
    assert stated == pytest.approx(savings, abs=1e-3)
    best = max(savings, key=lambda name: savings[name] / PRICES[name])
    assert decision.order == ((best,) if savings[best] > PRICES[best] else ())


def test_a_networks_gradients_are_those_of_its_loss():
    rng = np.random.default_rng(0)
    weights = [rng.normal(size=shape) for shape in ((4, 5), (5, 5), (5, 3))]
    biases = [rng.normal(size=size) for size in (5, 5, 3)]
    features, labels = rng.normal(size=(8, 4)) / 3, rng.integers(3, size=8)

    def loss():
        hidden = (features @ weights[0] + biases[0]).clip(0)
        odds = np.exp((hidden @ weights[1] + biases[1]).clip(0) @ weights[2] + biases[2])
        return -np.log(odds[np.arange(8), labels] / odds.sum(axis=1)).mean()

    slopes = gradients(weights, biases, features, np.eye(3)[labels])
    for part, slope in zip([*weights, *biases], slopes, strict=True):
        for at in np.ndindex(part.shape):
            before = loss()
            part[at] += 1e-7
            assert slope[at] == pytest.approx((loss() - before) / 1e-7, abs=1e-4)
            part[at] -= 1e-7


def test_a_planner_of_a_later_release_is_refused():
    with pytest.raises(InputError, match=r"needs planner 5.*upgrade Probewise"):
        Model(problem_with({}), Auto, {"planner": np.array(5)}).decide([Known({})])
