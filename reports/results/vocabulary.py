"""The fixed words in the rows of a results folder. This module imports quickly."""

# In the column `method`, beside the methods that were asked for
INPUT_METHOD = "ldct"  # the untouched low-dose input
FLOOR_METHOD = "gaussian"

# In the perfusion study's column `reference`. The first two are also analysed as if they were methods.
NORMAL_DOSE = "normal-dose"
NOISE_FREE = "noise-free"
TRUTH = "truth"
CONSTANT_MAP = "constant-map"  # in its column `method`: maps that hold only the reference's means
BAYES_PREFIX = "bayes"  # begins the names of its columns for that estimator; the others are the SVD's

# In its column `aif`
MEASURED_AIF = "measured"
TRUE_AIF = "true"

# In the physics study's column `background`
WATER = "uniform"
ANATOMY = "anatomy"

# In the column `condition`, beside the names of shifts
BASELINE = "baseline"
TEST_DATA = "test-data"
MAIN_CONDITIONS = (BASELINE, TEST_DATA)
MATCHED_SUFFIX = ", matched"  # the method was also fitted under that condition

# In the column `train_dose`, beside single doses
MIXED_DOSES = "mixed"
MATCHED_DOSE = "matched"
NOT_FITTED = "none"

# In the column `training`, for a method that came trained
TRAINING_DECLARED = "declared by its author"
TRAINING_UNKNOWN = "training data unknown"

# Other projects' ways of scoring, which begin the names of their columns
REDCNN_CONVENTION = "redcnn"
LDCT_BENCHMARK_CONVENTION = "ldct-benchmark"
CONVENTIONS = (REDCNN_CONVENTION, LDCT_BENCHMARK_CONVENTION)

# In `run.json`: what the subjects are
PHANTOM_LAYOUT = "phantoms"
PIGLET_LAYOUT = "piglet"

# In `run.json`: how the reference's noise relates to the input's
NOISE_FREE_REFERENCE = "noise-free"
OBJECT_REFERENCE = "object"
SHARED_NOISE_REFERENCE = "shared"
INDEPENDENT_NOISE_REFERENCE = "independent"
SIMULATED_REFERENCES = (NOISE_FREE_REFERENCE, OBJECT_REFERENCE)

# In `run.json` and in the column `study`: the suite's own studies
IMAGES_STUDY = "images"
PERFUSION_STUDY = "perfusion"
PHYSICS_STUDY = "physics"
ABLATION_STUDY = "ablation"

# In the names of the files in `samples/`
IMAGE_SAMPLES = "images"
MAP_SAMPLES = "maps"
BAYES_MAP_SAMPLES = "bayes"

# In the column `variant`, beside the names of ablations
RANDOMISED_NOISE_CONTROL = "randomised noise"

TUNED_KEEP = "tuned"  # as a protocol's `keep`, in place of a share

# In `run.json`: which subjects were scored, and how methods are compared
TEST_SPLIT = "test"
VALIDATION_SPLIT = "validation"
T_TEST = "t"
WILCOXON_TEST = "wilcoxon"
TEST_WORDS = {T_TEST: "paired t-test", WILCOXON_TEST: "Wilcoxon signed-rank test"}
