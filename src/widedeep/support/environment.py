"""Settings that libraries read from the environment when they are imported."""

import os

from widedeep.support.start_up_noise import import_tensorflow_quietly

_DEFAULTS = {
    "TF_CPP_MIN_LOG_LEVEL": "3",
    "KERAS_BACKEND": "tensorflow",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_LOGGING_LEVEL": "ERROR",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    # MLflow's own retries would wait four minutes for a server that is down.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
    "DVC_NO_ANALYTICS": "1",
    "DO_NOT_TRACK": "true",
}


def quieten_libraries() -> None:
    """Turn off telemetry and start-up noise, unless the user has set these variables."""
    for name, value in _DEFAULTS.items():
        os.environ.setdefault(name, value)
    if os.environ["TF_CPP_MIN_LOG_LEVEL"] != "0":
        import_tensorflow_quietly()


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
