"""Every tuned constant of `auto`. One set serves all tables.

Those of training may be tuned again. Those of deciding, at the end, may not: a stored model must
decide as it did, so a change there needs a new planner version in `policies/auto.py`.
"""

# Training: bins

MOST_ROWS = 50_000  # a larger table is sampled
QUANTILES = 12
CUT_TREE_LEAVES = 4
CUT_TREE_EVIDENCE = 8.0  # bits of the label that a tree's cut must explain over all rows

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

# Deciding: rounds

FIRST_VERSION_FUTURES = 128
