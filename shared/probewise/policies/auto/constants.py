"""Every tuned constant of `auto`. One set serves all tables.

Those of training may be tuned again. Those of deciding, at the end, may not: a stored model must
decide as it did, so a change there needs a new planner version in `planners.py`.
"""

from typing import NamedTuple

# Training: bins

MOST_ROWS = 50_000  # a larger table is sampled
QUANTILES = 12
CUT_TREE_LEAVES = 4
CUT_TREE_EVIDENCE = 8.0  # bits of the label that a tree's cut must explain over all rows
LEAST_ROWS_BESIDE_A_CUT = 5

# Training: what an attribute tells

DOUBTED_ROWS = 1000  # effective rows (Kish's) at which an attribute's worth is trusted by half
WELL_TESTED = 0.7  # of the tests that the best tested rows have
BEST_TESTED = 0.97  # the quantile of rows that counts as the best tested
PAIR_GROUPS = 3
PAIR_ATTRIBUTES = 200  # pairs are looked for among this many
LEAST_INFORMATION = 0.01  # nats that every attribute is credited with

# Training: the ensemble

MEMBERS = 7  # of each family
HEEDED = 10  # attributes by which one member groups the rows, that a row has on average
LEAST_TO_SHAPE = 20  # well-tested rows of a label, to shape its components without the others
MOST_COMPONENTS = 96  # of one member, over all labels
COMPONENTS_PER_ROOT = 1.2  # of a label's rows, at most
MEMBER_SIZES = (0.6, 1)  # the range of a member's share of that most
ROWS_PER_EM_ROUND = 40
EM_ROUNDS = (4, 16)
ROWS_IN_EARLY_ROUNDS = 1500
BANDWIDTH = 1.1  # of the smoothing over neighbouring bins, at BANDWIDTH_ROWS
BINS_BY_RANK = 8  # a bin's place is half its number, and half its rank on a scale of this many
BANDWIDTH_ROWS = 150
BANDWIDTH_POWER = 0.4  # how fast it narrows with more rows
LEAST_VARIANCE = 0.02
POOLED_WITHIN = 0.7  # of the pooled variance is that within components, and the rest the label's
# Each of these is a number of made-up rows that pull an estimate toward a broader one.
LABEL_TO_ALL = 12.0
COMPONENT_TO_LABEL = 2.0
LABEL_MEAN_TO_ALL = 8.0
LABEL_VARIANCE_TO_ALL = 15.0
MEAN_TO_LABEL = 0.5
VARIANCE_TO_POOL = 10.0
WITHIN_TO_LABEL = 3
COUNTS_TO_MIXTURE = 60  # for a useless attribute

# Training: choosing the method

LARGE_ROWS = 800  # distinct and well tested; a smaller table gets the mixture
FOLDS = 5  # one of which is held out,
HELD_OUT_ROWS = 2000  # or fewer of them where that leaves this many rows
SHARE_WORTH_A_REFIT = 0.07  # of the rows, held out
MOSTLY_TESTED = 0.9  # of the cells; with fewer, the blend is the challenger, and not the mixture
CONTEST_ROWS = (150, 400, 1000)  # the challenger must be ahead after each of these,
CONTEST_MARGIN = 1.5  # and at the end by this many standard errors

# Training: the blend's bins

MOST_ATTRIBUTES = 150  # those that tell least for their price are left out
FINE_QUANTILES = (16, 40)  # of one attribute; within this range, as many as the next two allow
ALL_QUANTILES = 700  # of all the attributes together
ROWS_PER_QUANTILE = 80
ROWS_FOR_TREES = 12_000
THRESHOLD_TREE_LEAVES = 64
THRESHOLD_TREE_EVIDENCE = 12.0  # bits, as above
MOST_THRESHOLDS = 4  # of one attribute

# Training: the blend's mixtures. A strength is a number of made-up rows of the background, and a
# bandwidth is a share of an attribute's range.

LABEL_STRENGTHS, LABEL_BANDWIDTH = (2, 16, 128, 1024), 0.02
CLUSTER_STRENGTHS, CLUSTER_BANDWIDTH = (1, 8, 64), 0.0625
LEAF_STRENGTHS, LEAF_BANDWIDTH = (8, 64), 0.044
ODDS_OF_NO_DIFFERENCE = 1.0  # in nats, beside each strength
TIE_RATIO = 3  # a bin that is heavier than its neighbour by more than this spreads less to it
MOST_CLUSTERS = 300  # of one clustering, over all labels
MOST_CLUSTERS_OF_A_LABEL = 70
CLUSTERING_SIZES = (0.15, 0.3, 0.6, 1, 1)  # as shares of the most
CLUSTER_PULLS = (2,) * 7 + (4,) * 4 + (None,) * 4  # the strength in each round; None: by likelihood
ROWS_IN_EARLY_CLUSTERING = 3000
TREES = 5
COMPONENTS_PER_TREE = 250
FEATURES_PER_SPLIT = 0.4
LEAST_ROWS_IN_A_LEAF = 2
LEAST_ROW_WEIGHT = 0.3  # added to a Bayesian bootstrap's
LEAK = 1e-3  # how much of a parent's chances beyond the split a child keeps
SPILL = 0.03  # how much is kept of what smoothing has put there

# Training: the blend's networks


class NetworkRecipe(NamedTuple):
    width: int
    rate: float  # of learning, at its highest
    decay: float  # of all weights, at NETWORK_ROWS
    lasso: float  # of each input's weights, at NETWORK_ROWS
    epochs: float  # at most
    work: float  # weights times steps at most, at NETWORK_ROWS


NETWORKS = (
    NetworkRecipe(width=128, rate=0.008, decay=0.3, lasso=2.5, epochs=80, work=0.9e8),
    NetworkRecipe(width=128, rate=0.01, decay=0.2, lasso=0.6, epochs=150, work=1.8e8),
    NetworkRecipe(width=128, rate=0.015, decay=0.1, lasso=0.1, epochs=150, work=1.8e8),
    NetworkRecipe(width=256, rate=0.012, decay=0.1, lasso=0, epochs=300, work=5.5e8),
)
PROMISING = 0.03  # of the log loss that a network must save, for the next one to be tried
MOST_NETWORKS = 2
RESUMED_SHARE = 0.35  # of its steps again, when a network goes on to all the rows
NETWORK_ROWS = 5000  # penalties fall with the square root of the rows beside this many,
WORK_POWER = 0.25  # and work grows with this power
WORK_PER_STEP = 20_000  # besides that for the weights
BATCH = 256
WARM_UP = 50  # steps
MOMENTA = (0.9, 0.99)
INITIAL_SCALES = (1, 1.4, 0.3)  # of each layer's weights
KNOWN_LOG_ODDS = (0.6, 2)  # the mean and deviation, over cases, of a value's being known
FULLY_KNOWN = 0.2  # of the cases
BUMPS, BUMP_WIDTH = 3, 0.83  # in normal scores
BUMP_SPREAD, BUMP_HEIGHT = 1.2, 0.7  # the first stretches their centres beyond even quantiles
KNOWN_INPUT = 0.5  # the input that says only that a number is known
MOST_DEVIATIONS = 4  # at which a number's size is clipped
MOST_BINS_CODED_APART = 3  # a number with no more is coded as a category is
KNOWN_FOR_IMPORTANCE = (0.5, 1)  # the range of the share of a row's values that are known
ROWS_FOR_IMPORTANCE = 2500
IMPORTANCE_TO_ALL = 5  # made-up rows

# Training: the blend's trust and stopping rule

MASKS_PER_CASE = 3
RANDOM_STATES_WEIGHT = 0.5  # of a case that is not worked up, beside one that is
MOST_STATES = 12_000
TRUST_PULLS = (3, 2, 20)  # toward equal trust, toward a total of 1, and toward no bias
LEAST_TRUST = 0.03  # of the whole, for a base model to be kept
# The shares of Equation 13 that are tried: the usual, for noisy labels, and for interactions.
GAIN_SHARES = ((0.5, 0.25), (0.9, 0.05), (0.5, 0.5))
EAGERNESS = tuple(2 ** (power / 2) for power in range(-2, 9))  # the rules that are tried
REDUNDANCY = (0, 0.1, 0.25, 0.6, 1.5, 4)
USUAL_RULE = (2.8, 0.4)
RULE_OFFSETS = (0, 0.1)  # added before two rules are compared by their ratio
RULE_PULLS = (0.003, 0.0015)  # of the cost, for each squared doubling away from the usual rule
HASTE_PULL = 0.15  # errors, for each squared halving of the usual value of a gain,
HASTE_AT = 2  # when this many values are known
EXPECTED_ROWS = 800  # held-out cases at which the errors suffered count as much as those expected
# Multiplications or their like, after which no more held-out cases are worked up.
PILOT_WORK, PATH_WORK = 5e9, 1.2e10
PILOT_ROWS = 250
PILOT_MARGIN = 0.15  # a rule that is dearer than the best by more is dropped

# Deciding: the lookahead planner

RARELY = 0.02  # planning disregards an attribute's being unobtainable less often than this
COARSE = 4  # groups of bins, when planning several tests ahead
PANEL_OUTCOMES = 128  # a panel with more is summarised
COARSE_PANEL_OUTCOMES = 6
SUMMARY_OUTCOMES = 12
SUMMARY_DRAWS = 24  # per component
SHORTLIST = 8
FEW_TESTS = 12
STATES_PER_ROW = 2  # a deeper look is only as good as the rows behind it
STATES = (800, 8000)
MOST_SHARING_A_FEE = 3  # tests, when judging whether the first of them is worth it

# Deciding: the blend and the greedy planner

SURPRISES = (2.0, 30.0)  # nats beyond which certainty counts less: a cautious vote, and a bold one
HALF_WAY = 5.0  # known values, at which the trust is half-way from early to late
LEAST_FAMILY_WEIGHT = 0.05
PLANNING_OUTCOMES = 6  # of a number
LEAST_GAIN_VALUE = 0.08

# Deciding: rounds

FUTURES = 48
SAMPLED_COMPONENTS = 192
CANDIDATES = 12  # tests that are looked at in the futures, besides as many as may be added
ADDITIONS = (1, 3, 9, 48)  # at most, after each look at the futures
PATIENCE_POWER = 0.3  # how soon waiting loses its worth as the rounds run out
FIRST_VERSION_FUTURES = 128
