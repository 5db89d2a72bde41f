"""The names of the tags on runs and versions."""

MODEL_DIGEST = "widedeep.model_digest"
MODEL_URI = "widedeep.model_uri"
GIT_COMMIT = "mlflow.source.git.commit"
GIT_DIRTY = "widedeep.git_dirty"
SETTINGS_IN_COMMIT = "widedeep.settings_in_commit"  # whether that commit's conf/ gives a version's settings
VERSION = "widedeep.version"  # the registered version of a run's model
ALIASES = "widedeep.aliases"  # that version's
OVERRIDES = "widedeep.overrides"  # a JSON list
THREADS = "widedeep.threads"
DVC_EXPERIMENT = "widedeep.dvc_experiment"
PARENT_MODEL = "widedeep.warm_started_from"
SOURCE_FILES = "widedeep.data.files"  # a JSON object of digests
WEAKEST_SEGMENTS = "widedeep.weakest_segments"
WARNINGS = "widedeep.warnings"  # why its scores may mislead, a line each
ERROR = "widedeep.error"
RUN_NAME = "mlflow.runName"
DESCRIPTION = "mlflow.note.content"  # Markdown

# On the parent run of a study or a grid
STUDY = "widedeep.study"  # its name
STUDY_ID = "widedeep.study_id"
STUDY_METRIC = "widedeep.study_metric"
BEST_RUN = "widedeep.best_run"

# On its children
PARENT_RUN = "mlflow.parentRunId"
TRIAL = "widedeep.trial"  # its number
TRIAL_VALUES = "widedeep.trial_values"  # a JSON object of the keys that the sweep varies
PRUNED = "widedeep.pruned"

# On the runs of `widedeep baseline`, which hold no model
BASELINE = "widedeep.baseline"  # boosting or constant
BASELINE_ID = "widedeep.baseline_id"  # a digest of its kind, rows and code; set once its record is complete

BACKTEST = "widedeep.backtest"  # on the runs of a backtest, which hold no model: the cut-off, or `all` on the parent


def split_digest(split: str) -> str:
    return f"widedeep.data.{split}"
