"""A store that is somewhere else: finding out quickly whether it answers, and recognizing when it has stopped."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

from widedeep.support.credentials import redacted
from widedeep.support.errors import InputError, WideDeepError, causes, is_full_disk, missing_extra

_PLACE = "MLFLOW_TRACKING_URI"
_SECONDS_TO_ANSWER = 5
_IMPATIENT = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1", "MLFLOW_HTTP_REQUEST_TIMEOUT": str(_SECONDS_TO_ANSWER)}
_REMOTE_LIBRARIES = ("requests", "boto3", "botocore")
_SERVER_FAILURES = ("INTERNAL_ERROR", "TEMPORARILY_UNAVAILABLE", "UNAUTHENTICATED", "PERMISSION_DENIED")


class OutageError(WideDeepError):
    """A store doesn't answer. The same command may work later."""


def check_server(uri: str) -> None:
    from mlflow.utils.credentials import get_default_host_creds
    from mlflow.utils.rest_utils import http_request

    address = redacted(uri)
    try:
        parts = urlsplit(uri)
        is_valid = bool(parts.hostname) and parts.port != 0 and "@" not in parts.path + parts.query + parts.fragment
    except ValueError:
        is_valid = False
    if not is_valid:
        raise InputError(
            f"{_PLACE} is no valid address. Write http://HOST:PORT, and give credentials in "
            "MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD."
        )
    try:
        answer = http_request(
            get_default_host_creds(uri),
            "/api/2.0/mlflow/experiments/search",  # unlike /health, this needs the credentials and the database
            "GET",
            params={"max_results": 1},
            max_retries=0,
            retry_codes=(),
            timeout=_SECONDS_TO_ANSWER,
        )
    except Exception as error:
        raise OutageError(
            f"The MLflow server at {address} can't be reached: {_reason(error)}. Start it, or correct {_PLACE}."
        ) from None
    if answer.status_code in (401, 403):
        raise InputError(
            f"The MLflow server at {address} refuses access (HTTP {answer.status_code}). Check "
            "MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD, or MLFLOW_TRACKING_TOKEN"
            + (", and the server's --allowed-hosts." if answer.status_code == 403 else ".")
        )
    if answer.status_code >= 500:
        raise OutageError(f"The MLflow server at {address} is failing (HTTP {answer.status_code}). See its log.")
    if answer.status_code not in (200, 429) or (answer.ok and not answer.text.lstrip().startswith("{")):
        raise InputError(f"{address} answers, but is no MLflow server. Correct {_PLACE}.")


def check_postgresql(uri: str, place: str = _PLACE) -> None:
    from sqlalchemy import NullPool, create_engine, make_url
    from sqlalchemy.exc import ArgumentError, DBAPIError, NoSuchModuleError

    try:
        url = make_url(uri)
        if "@" in f"{url.host}{url.database}":  # the rest of a password, which the driver's message would show
            raise ValueError
        create_engine(url, poolclass=NullPool, connect_args={"connect_timeout": _SECONDS_TO_ANSWER}).connect().close()
    except (ImportError, NoSuchModuleError):
        raise missing_extra(f"{place}: PostgreSQL", "team") from None
    except (ArgumentError, ValueError):
        raise InputError(f"{place}: write postgresql://USER@HOST/DATABASE, and the password in PGPASSWORD.") from None
    except DBAPIError as error:
        reason = str(error.orig).splitlines()[0].rpartition("failed: ")[2]
        raise InputError(
            f"{place}: {redacted(uri)} can't be opened: {reason}. Check the address, the user and PGPASSWORD."
        ) from None


def outage_behind(error: BaseException) -> OutageError | None:
    """A short error in place of a library's, if a remote store caused that one."""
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


@contextmanager
def impatiently() -> Iterator[None]:
    """For small requests that can be made up for later, and so must not hold the work up."""
    earlier = {name: os.environ.get(name) for name in _IMPATIENT}
    os.environ.update(_IMPATIENT)
    try:
        yield
    finally:
        for name, value in earlier.items():
            os.environ.pop(name) if value is None else os.environ.update({name: value})


def _reason(error: BaseException) -> str:
    *_, first = causes(error)
    text = getattr(first, "strerror", None) or str(first).strip().partition("\n")[0] or type(first).__name__
    return redacted(re.sub(r" at 0x[0-9a-f]+", "", text))[:200].rstrip(".")
