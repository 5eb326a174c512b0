"""Every tuned constant of `auto`. One set serves all tables.

Those of training may be tuned again. Those of deciding, at the end, may not: a stored model must
decide as it did, so a change there needs a new planner version in `planners.py`.
"""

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

MEMBERS = (4, 7)  # of each family; within this range, as many as the next two allow
MEMBER_ATTRIBUTES, MEMBER_ROWS = 450, 14_000  # members times attributes, and times rows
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

# Training: the network's inputs

WORTH_A_NETWORK = (3, 2500)  # attributes and cells at least,
MANY_IN_HAND = 4  # or this many values in hand
MOST_ATTRIBUTES, ROWS_PER_ATTRIBUTE = (64, 150), 16  # the others tell least for their price
FINE_QUANTILES = (16, 40)  # of one attribute; within this range, as many as the next two allow
ALL_QUANTILES, ROWS_PER_QUANTILE = 700, 80
ROWS_FOR_TREES, THRESHOLD_TREE_LEAVES = 12_000, 64
THRESHOLD_TREE_EVIDENCE = 12.0  # bits of the label that a split must explain
MOST_THRESHOLDS = 4  # of one attribute
SHARP_JUMP = 0.5  # in a label's share, between two bins that planning must keep apart
BUMP_CENTRES, BUMP_WIDTH, BUMP_HEIGHT = (-1.16, 0, 1.16), 0.83, 0.7  # in normal scores
KNOWN_INPUT = 0.5  # the input that says only that a number is known
MOST_DEVIATIONS = 4  # at which a number's size is clipped
MOST_BINS_CODED_APART = 3  # a number with no more is coded as a category is

# Training: the blend

HELD_OUT_SHARE, HELD_OUT_ROWS = 0.2, 2000  # whichever is less
MOSTLY_TESTED = 0.9  # of the rows; with fewer, the well-tested ones get models of their own
LEAST_ROWS_OF_A_LABEL = 10  # for that, and for boosting to stop early
BOOSTING = {"max_depth": 4, "learning_rate": 0.1, "max_features": 0.3, "l2_regularization": 1.0}
BOOSTING_ROUNDS, ADDITIVE_C = 200, 0.3
CLUSTER_ROWS, MOST_CLUSTERS = (60, 120, 200), 10  # for each clustering; of one label
FEW_LABELS, FINEST = 4, 1 / 3  # with more labels, clusters are smaller, down to this share
CLUSTER_TO_ALL = 8  # made-up rows
ROWS_FOR_CLUSTERING = 1500  # of one label
LEAST_CLUSTER_VARIANCE, LEAST_SHRINKAGE, DEGREES_OF_FREEDOM = 0.02, 0.05, 30
LEAST_CHANCE, LEAST_WEIGHT, WEIGHT_PULL = 1e-4, 0.02, 4  # see Equation 9

# Training: what the network learns from

DRAWN_PER_ROW, MOST_DRAWN = 15, 30_000
LEAST_FRESH = 0.4  # how far a drawn case moves from its row, at least;
ROWS_TO_STAY_NEAR = 20  # with fewer for each attribute, it moves further
ROWS_PER_VALUE = 10  # with no more, a mask is shown only with drawn cases
DRAWN_SHARE = (0.65, 3)  # at most, and the known values at which half of that is reached
OWN_LABEL = 0.15  # its weight in a row's target
KNOWN_LOG_ODDS = (0.6, 2)  # the mean and deviation, over random masks, of a value's being known
FULLY_KNOWN = 0.2  # of the random masks
VISITED_SHARE, EXPLORED = 0.6, 0.1  # of the masks; of the other values that one gets, at most
MOST_VISITED, MOST_STATES = 3000, 25_000  # rows, and steps on their paths

# Training: the network

WIDTHS, WIDTH_PER_ROOT = (128, 256), 64  # of the number of labels
BATCH, WARM_UP = 256, 50
RATE, MOMENTA, INITIAL_SCALES = 0.01, (0.9, 0.99), (1, 1.4, 0.3)
DECAY, LASSO, NETWORK_ROWS = 0.2, 0.6, 5000  # both fall with the square root of the cases
PLENTY_OF_ROWS = 1000
STEPS, LEAST_STEPS = 500, 250  # the first at PLENTY_OF_ROWS
STEPS_PER_ATTRIBUTE, ATTRIBUTES_FOR_STEPS = 200, (5, 30)  # at most
USUAL_SURENESS, EFFORT = 7, (0.6, 2.5)
ROWS_FOR_IMPORTANCE, KNOWN_FOR_IMPORTANCE, IMPORTANCE_TO_ALL = 2500, (0.5, 1), 5

# Training: what a model file gets for deciding

MIXTURES_VOTE = 0.5  # Equation 11, in the smallest table
GAIN_SHARES = ((0.85, 0.08), (0.5, 0.2))  # Equation 13, where tests are dear and where cheap
EAGERNESS, REDUNDANCY = 1.05, 0.1  # Equation 14
ROWS_TO_FIT_EAGERNESS, TRIAL_ROWS = 3000, 1500  # the network knows fewer rows too well
EAGERNESS_RANGE, EAGERNESS_BLUR, EAGERNESS_PULL = (0.6, 2.8), 0.15, 0.01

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

# Deciding: the greedy planner

CAUTION = 5.0  # nats beyond which the mixture's certainty counts for less
ASKED_ABOUT = 6  # attributes
MOST_CORRECTION = 4  # the factor by which the network may raise a gain, in a round's futures
MANY_TESTS = 25  # that a guess is worth, half-way from dear tests to cheap ones
PLANNING_OUTCOMES = 6  # of a number
LEAST_GAIN_VALUE = 0.08

# Deciding: rounds

FUTURES = 48
SAMPLED_COMPONENTS = 192
CANDIDATES = 12  # tests that are looked at in the futures, besides as many as may be added
ADDITIONS = (1, 3, 9, 48)  # at most, after each look at the futures
PATIENCE_POWER = 0.3  # how soon waiting loses its worth as the rounds run out
MARKUP = 0.35  # on the price of a test that is added to a round, in a model with a network
