"""Loading and scoring models in a fresh process, where nothing that training left in memory can help them."""

import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import polars as pl
from pydantic import BaseModel

from widedeep.artifact.folder import ModelFolder
from widedeep.config.promotion import PromotionConfig
from widedeep.inference.predictor import Predictor
from widedeep.promotion.probes import check_dry_run, check_latency, first_line
from widedeep.promotion.verdict import Check
from widedeep.support.errors import WideDeepError

_PROBED_ROWS = 50


class ScoringJob(BaseModel):
    """One model, and the files of canonical rows that it is to score."""

    model: Path
    parts: list[Path]
    logits: Path  # where they are to be written
    rules: PromotionConfig | None = None  # with these, it gets the dry run and is timed


class Result(BaseModel):
    error: str | None = None
    checks: list[Check] = []


class _Request(BaseModel):
    jobs: dict[str, ScoringJob]
    results: dict[str, Result] = {}


def write_parts(batches: Iterable[pl.DataFrame], folder: Path) -> list[Path]:
    folder.mkdir(parents=True)
    parts = []
    for number, batch in enumerate(batch for batch in batches if batch.height):
        parts.append(folder / f"{number}.arrow")
        with parts[-1].open("wb") as file:
            batch.write_ipc(file, compression="lz4")
    return parts


def score_in_fresh_process(jobs: dict[str, ScoringJob], scratch: Path) -> dict[str, Result]:
    path = scratch / "request.json"
    path.write_text(_Request(jobs=jobs).model_dump_json(), encoding="utf-8")
    in_fresh_process(path)
    return _Request.model_validate_json(path.read_bytes()).results


def in_fresh_process(path: Path) -> None:
    # -P keeps the working folder off the import path, as it is for a server.
    done = subprocess.run([sys.executable, "-P", "-m", __name__, str(path)], capture_output=True, check=False)
    if done.returncode:
        last_line = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        cause = (
            f"was ended by signal {-done.returncode}, perhaps for want of memory" if done.returncode < 0 else "failed"
        )
        raise WideDeepError(f"The process that scores the models {cause}. Nothing was changed. {last_line}".strip())


def run_jobs(path: Path) -> None:
    request = _Request.model_validate_json(path.read_bytes())
    for role, job in request.jobs.items():
        try:
            request.results[role] = Result(checks=_score(job))
        except (MemoryError, OSError):  # the machine's fault, which says nothing about the model
            raise
        except Exception as error:
            request.results[role] = Result(error=first_line(error))
    path.write_text(request.model_dump_json(), encoding="utf-8")


def _score(job: ScoringJob) -> list[Check]:
    predictor, rules, probed, logits = Predictor(ModelFolder(job.model)), job.rules, None, []
    for part in job.parts:
        rows = pl.read_ipc(part.read_bytes())
        logits.append(predictor.outputs(rows, ["logits"])["logits"])
        if probed is None:
            probed = pl.DataFrame([rows[name].head(_PROBED_ROWS) for name in predictor.inputs])
    if logits:
        np.save(job.logits, np.concatenate(logits))
    checks = [check_dry_run(predictor, probed)] if rules and rules.dry_run else []
    if rules and rules.latency_ms and probed is not None:
        checks.append(check_latency(predictor, probed, rules.latency_ms))
    return checks


if __name__ == "__main__":
    run_jobs(Path(sys.argv[1]))
