"""Short messages for a remote store that is down, in place of the errors of MLflow's and SQLAlchemy's clients."""

import os
import re
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING

from widedeep.support.credentials import redacted
from widedeep.support.errors import InputError, WideDeepError, causes, is_full_disk, missing_extra

if TYPE_CHECKING:
    from mlflow import MlflowClient

TIMEOUT_SECONDS = 5
_REMOTE_LIBRARIES = ("requests", "boto3", "botocore")
_SERVER_FAILURES = ("INTERNAL_ERROR", "TEMPORARILY_UNAVAILABLE", "UNAUTHENTICATED", "PERMISSION_DENIED")
_environment_lock = threading.RLock()


class OutageError(WideDeepError):
    """A store doesn't answer. The same command may work later."""


@contextmanager
def mlflow_settings(**variables: object) -> Iterator[None]:
    """Set environment variables for the block. MLflow takes most of its options in no other way."""
    with _environment_lock:
        earlier = {name: os.environ.get(name) for name in variables}
        os.environ.update({name: str(value) for name, value in variables.items()})
        try:
            yield
        finally:
            for name, value in earlier.items():
                os.environ.pop(name) if value is None else os.environ.update({name: value})


def short_timeouts(retries: int = 1) -> AbstractContextManager[None]:
    """Within the block, MLflow's client gives a request up after seconds instead of minutes."""
    return mlflow_settings(MLFLOW_HTTP_REQUEST_MAX_RETRIES=retries, MLFLOW_HTTP_REQUEST_TIMEOUT=TIMEOUT_SECONDS)


def check_server(client: "MlflowClient", uri: str) -> None:
    """Make a first request, which needs the server, the credentials and the database."""
    from mlflow.exceptions import MlflowException, RestException

    server = f"The MLflow server at {redacted(uri)}"
    try:
        with short_timeouts(retries=0):
            client.search_experiments(max_results=1)
    except MlflowException as error:
        if error.message.startswith("API request to http") and "error responses" not in error.message:
            fix = "Start it, or correct MLFLOW_TRACKING_URI"
            raise OutageError(f"{server} can't be reached: {_reason(error)}.", fix=fix) from None
        stated = re.search(r"(?:error code|too many) (\d{3})", error.message)  # where the answer isn't MLflow's JSON
        status = int(stated[1]) if stated else error.get_http_status_code() if isinstance(error, RestException) else 200
        if status in (401, 403):
            fix = "Check MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD, or MLFLOW_TRACKING_TOKEN"
            fix += ", and the server's --allowed-hosts" * (status == 403)
            raise InputError(f"{server} refuses access (HTTP {status}).", fix=fix) from None
        if status >= 500:
            raise OutageError(f"{server} is failing (HTTP {status}).", fix="See its log") from None
        if status != 429:  # with which it is only busy, and later requests wait for it
            fix = "Correct MLFLOW_TRACKING_URI"
            raise InputError(f"{redacted(uri)} answers, but is no MLflow server.", fix=fix) from None


def check_postgresql(uri: str, place: str) -> None:
    """Connect once. `place` is the setting that holds `uri`. MLflow itself would retry for minutes."""
    from sqlalchemy import NullPool, create_engine, make_url
    from sqlalchemy.exc import ArgumentError, DBAPIError, NoSuchModuleError

    try:
        url = make_url(uri)
        if "@" in f"{url.host}{url.database}":  # the rest of a password, which the driver's message would show
            raise ValueError
        create_engine(url, poolclass=NullPool, connect_args={"connect_timeout": TIMEOUT_SECONDS}).connect().close()
    except (ImportError, NoSuchModuleError):
        raise missing_extra("PostgreSQL", "team").replace(place=place) from None
    except (ArgumentError, ValueError):
        raise InputError(
            "write postgresql://USER@HOST/DATABASE, and the password in PGPASSWORD.", place=place
        ) from None
    except DBAPIError as error:
        reason = str(error.orig).splitlines()[0].rpartition("failed: ")[2]
        fix = "Check the address, the user and PGPASSWORD"
        raise InputError(f"{redacted(uri)} can't be opened: {reason}.", place=place, fix=fix) from None


def outage_behind(error: BaseException) -> OutageError | None:
    """An OutageError if a remote store caused `error`, and otherwise None."""
    if isinstance(error, WideDeepError):
        return error if isinstance(error, OutageError) else None
    for cause in causes(error):
        library, name = type(cause).__module__.partition(".")[0], type(cause).__name__
        if library.startswith("psycopg") and any(kind.__name__ == "OperationalError" for kind in type(cause).__mro__):
            return OutageError(f"PostgreSQL stopped answering: {_reason(cause)}.")
        is_refusal = name == "RestException" and getattr(cause, "error_code", None) in _SERVER_FAILURES
        is_failed_call = library == "mlflow" and re.match("API request to|The following failures", str(cause))
        if is_refusal or (is_failed_call and not is_full_disk(cause)) or library in _REMOTE_LIBRARIES:
            return OutageError(f"The MLflow server or its storage stopped answering: {_reason(error)}.")
    return None


def _reason(error: BaseException) -> str:
    *_, first = causes(error)
    text = getattr(first, "strerror", None) or str(first).strip().partition("\n")[0] or type(first).__name__
    return redacted(re.sub(r" at 0x[0-9a-f]+", "", text))[:200].rstrip(".")
