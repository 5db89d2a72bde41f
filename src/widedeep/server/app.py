"""The routes."""

import inspect
import json
import re
import time
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, nullcontext
from datetime import UTC, datetime
from typing import Any

import polars as pl
from anyio import CapacityLimiter, to_thread
from fastapi import FastAPI, Request, Response
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from widedeep.inference.advice import for_callers
from widedeep.server.bodies import UnsupportedTypeError
from widedeep.server.following import Follower, Served
from widedeep.server.limits import MAX_BODY_BYTES, TooLargeError
from widedeep.server.log_rows import Answered
from widedeep.server.metrics import CONTENT_TYPE, Metrics
from widedeep.server.recommending import recommend
from widedeep.server.request_log import RequestLog
from widedeep.server.scoring import request_rows
from widedeep.support.environment import usable_cores
from widedeep.support.errors import InputError

Handler = Callable[[Request, bytes, Served], Awaitable[Response]]

_STATUSES: dict[type, int] = {TooLargeError: 413, UnsupportedTypeError: 415}
_ERROR_CODES = {404: "ENDPOINT_NOT_FOUND", 500: "INTERNAL_ERROR"}  # MLflow's; any other is BAD_REQUEST
_REQUEST_ID = re.compile(r"[!-~]{1,200}")


def create_app(follower: Follower, log: RequestLog | None = None) -> FastAPI:
    metrics = Metrics()

    # The log ends here, and not around the server: after a SIGTERM, uvicorn ends the process without returning.
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with log.writing(metrics) if log else nullcontext():
            yield

    options: dict[str, Any] = {"openapi_url": None}  # its pages would load scripts from outside
    if "telemetry" in inspect.signature(FastAPI).parameters:
        options["telemetry"] = dict.fromkeys(("tracing", "metrics", "logs", "operation_spans", "auto_configure"), False)
    app = FastAPI(lifespan=lifespan, **options)
    # Scoring runs in threads, so that /ping answers meanwhile. More of them would only hold more memory.
    threads = CapacityLimiter(max(2, usable_cores()))

    def scoring_route(route: str) -> Callable[[Handler], None]:
        """Its requests are counted and timed, and bad ones refused."""

        def add(handler: Handler) -> None:
            @app.post(route)
            async def guarded(request: Request) -> Response:
                started, response = time.perf_counter(), None
                try:
                    response = await handler(request, await _bounded_body(request), follower.served)
                except InputError as error:
                    response = _refusal(_STATUSES.get(type(error), 400), for_callers(error))
                except ClientDisconnect:
                    response = _refusal(400, "The body was cut off.")
                finally:
                    metrics.count_request(
                        route, response.status_code if response else 500, time.perf_counter() - started
                    )
                return response

        return add

    @scoring_route("/recommend")
    async def recommendations(request: Request, body: bytes, served: Served) -> Response:
        table = await to_thread.run_sync(recommend, served.scorer, body, limiter=threads)
        text = f'{{"recommendations":{table.write_json()},"model":{json.dumps(served.identity)}}}'
        return Response(text, media_type="application/json", headers={"X-Model-Version": served.version})

    @scoring_route("/invocations")
    async def invocations(request: Request, body: bytes, served: Served) -> Response:
        request_id, content_type = _request_id(request), request.headers.get("content-type", "")
        rows, predictions, text = await to_thread.run_sync(_answer, served, body, content_type, limiter=threads)
        metrics.rows.labels(served.version).inc(rows.height)
        if log and rows.height:
            now, shadow = datetime.now(UTC), log.shadow.served if log.shadow else None
            log.add(Answered(request_id, now, body, content_type, served, shadow, rows, predictions), metrics)
        headers = {"X-Model-Version": served.version, "X-Request-Id": request_id}
        return Response(text, media_type="application/json", headers=headers)

    @app.get("/metrics")
    async def prometheus() -> Response:
        followers = {"served": follower} | ({"shadow": log.shadow} if log and log.shadow else {})
        return Response(metrics.text(followers), media_type=CONTENT_TYPE)

    @app.get("/ping")
    @app.get("/health")
    async def ping() -> Response:
        return Response("\n", media_type="application/json")

    @app.get("/model")
    async def model() -> dict[str, Any]:
        served = follower.served
        inputs = {name: kind.type for name, kind in served.scorer.request_types.items()}
        about = {"task": served.scorer.config.data.task, "classes": served.scorer.classes, "inputs": inputs}
        about |= {"optional": served.scorer.optional} if served.scorer.optional else {}
        return {**served.identity, **about, "problem": follower.problem}

    @app.exception_handler(HTTPException)
    async def wrong_route(request: Request, error: HTTPException) -> Response:
        routes = "POST /invocations, POST /recommend, GET /ping, GET /health, GET /model and GET /metrics"
        return _refusal(error.status_code, f"{error.detail}. The routes are {routes}.", error.headers)

    @app.exception_handler(Exception)
    async def failure(request: Request, error: Exception) -> Response:
        return _refusal(500, "The server failed. Its log says why.")

    return app


async def _bounded_body(request: Request) -> bytes:
    too_large = TooLargeError(f"The body is over the limit of {MAX_BODY_BYTES >> 20} MiB. Send the rows in parts.")
    if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
        raise too_large
    chunks, size = [], 0
    async for chunk in request.stream():
        if (size := size + len(chunk)) > MAX_BODY_BYTES:
            raise too_large
        chunks.append(chunk)
    return b"".join(chunks)


def _request_id(request: Request) -> str:
    """The caller's own, unless it is unfit to be sent back."""
    given = request.headers.get("x-request-id", "")
    return given if _REQUEST_ID.fullmatch(given) else uuid.uuid4().hex


def _answer(served: Served, body: bytes, content_type: str) -> tuple[pl.DataFrame, pl.DataFrame, str]:
    """The canonical rows, their predictions, and the body of the response."""
    rows = request_rows(served.scorer, body, content_type)
    predictions = served.scorer.predict(rows)
    return rows, predictions, f'{{"predictions":{predictions.write_json()},"model":{json.dumps(served.identity)}}}'


def _refusal(status: int, message: str, headers: Mapping[str, str] | None = None) -> Response:
    content = json.dumps({"error_code": _ERROR_CODES.get(status, "BAD_REQUEST"), "message": message})
    return Response(content, status, headers, "application/json")
