"""The names of the tags on runs and versions."""

MODEL_DIGEST = "widedeep.model_digest"
MODEL_URI = "widedeep.model_uri"
GIT_COMMIT = "mlflow.source.git.commit"
GIT_DIRTY = "widedeep.git_dirty"
OVERRIDES = "widedeep.overrides"  # a JSON list
THREADS = "widedeep.threads"
DVC_EXPERIMENT = "widedeep.dvc_experiment"
PARENT_MODEL = "widedeep.warm_started_from"
SOURCE_FILES = "widedeep.data.files"  # a JSON object of digests


def split_digest(split: str) -> str:
    return f"widedeep.data.{split}"
