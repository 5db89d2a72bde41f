"""Settings that libraries read from the environment when they are imported. The user's own win over defaults."""

import os

from widedeep.support.heavy_imports import lighten_imports

_TELEMETRY_OFF = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "DVC_NO_ANALYTICS": "1",
    "ORT_DISABLE_TELEMETRY": "1",
    "DO_NOT_TRACK": "true",
}
_COMMAND_DEFAULTS = {
    "TF_CPP_MIN_LOG_LEVEL": "3",
    "TF_FORCE_GPU_ALLOW_GROWTH": "true",  # or the first of a sweep's processes would take all of a GPU's memory
    "MLFLOW_LOGGING_LEVEL": "ERROR",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    # MLflow's own retries would wait four minutes for a server that is down.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
}


def disable_telemetry() -> None:
    """The only change that `import widedeep` makes to its process."""
    for name, value in _TELEMETRY_OFF.items():
        os.environ.setdefault(name, value)


def quieten_libraries() -> None:
    """Silence the libraries' start-up. This is for widedeep's own processes: the command and its workers."""
    for name, value in _COMMAND_DEFAULTS.items():
        os.environ.setdefault(name, value)
    os.environ["KERAS_BACKEND"] = "tensorflow"  # another one was exported for other programs
    lighten_imports()


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
