"""The routes."""

import inspect
import json
from collections.abc import Mapping
from typing import Any

from anyio import CapacityLimiter, to_thread
from fastapi import FastAPI, Request, Response
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from widedeep.inference.advice import for_callers
from widedeep.server.bodies import UnsupportedTypeError, read_body
from widedeep.server.following import Follower, Served
from widedeep.server.limits import MAX_BODY_BYTES, TooLargeError, check_texts
from widedeep.support.environment import usable_cores
from widedeep.support.errors import InputError

_STATUSES: dict[type, int] = {TooLargeError: 413, UnsupportedTypeError: 415}
_ERROR_CODES = {404: "ENDPOINT_NOT_FOUND", 500: "INTERNAL_ERROR"}  # MLflow's; any other is BAD_REQUEST
_MAX_ANSWERED_VALUES = 5_000_000


def create_app(follower: Follower) -> FastAPI:
    options: dict[str, Any] = {"openapi_url": None}  # its pages would load scripts from outside
    if "telemetry" in inspect.signature(FastAPI).parameters:
        options["telemetry"] = dict.fromkeys(("tracing", "metrics", "logs", "operation_spans", "auto_configure"), False)
    app = FastAPI(**options)
    # Scoring runs in threads, so that /ping answers meanwhile. More of them would only hold more memory.
    threads = CapacityLimiter(max(2, usable_cores()))

    @app.post("/invocations")
    async def invocations(request: Request) -> Response:
        try:
            body = await _bounded_body(request)
            served, content_type = follower.served, request.headers.get("content-type", "")
            answer = await to_thread.run_sync(_answer, served, body, content_type, limiter=threads)
        except InputError as error:
            return _refusal(_STATUSES.get(type(error), 400), for_callers(error))
        except ClientDisconnect:
            return _refusal(400, "The body was cut off.")
        version = served.identity["version"] or served.scorer.folder.digest
        return Response(answer, media_type="application/json", headers={"X-Model-Version": version})

    @app.get("/ping")
    @app.get("/health")
    async def ping() -> Response:
        return Response("\n", media_type="application/json")

    @app.get("/model")
    async def model() -> dict[str, Any]:
        served = follower.served
        inputs = {name: kind.type for name, kind in served.scorer.inputs.items()}
        about = {"task": served.scorer.config.data.task, "classes": served.scorer.classes, "inputs": inputs}
        return {**served.identity, **about, "problem": follower.problem}

    @app.exception_handler(HTTPException)
    async def wrong_route(request: Request, error: HTTPException) -> Response:
        routes = "POST /invocations, GET /ping, GET /health and GET /model"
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


def _answer(served: Served, body: bytes, content_type: str) -> str:
    scorer = served.scorer
    rows = read_body(body, content_type, scorer.inputs)
    check_texts(rows, scorer.inputs)
    if rows.height > (most := _MAX_ANSWERED_VALUES // max(len(scorer.classes), 1)):
        raise TooLargeError(f"With {len(scorer.classes):,} classes, the limit is {most:,} rows. Send them in parts.")
    return f'{{"predictions":{scorer.predict_raw(rows).write_json()},"model":{json.dumps(served.identity)}}}'


def _refusal(status: int, message: str, headers: Mapping[str, str] | None = None) -> Response:
    content = json.dumps({"error_code": _ERROR_CODES.get(status, "BAD_REQUEST"), "message": message})
    return Response(content, status, headers, "application/json")
