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
from widedeep.promotion.probes import check_dry_run, check_latency, first_line
from widedeep.promotion.verdict import Check
from widedeep.support.errors import WideDeepError

_PROBED_ROWS = 50


class Sitting(BaseModel):
    """One model, and the files of canonical rows that it is to score."""

    model: Path
    parts: list[Path]
    logits: Path  # where they are to be written
    rules: PromotionConfig | None = None  # with these, it gets the dry run and is timed


class Result(BaseModel):
    error: str | None = None
    checks: list[Check] = []


class Exam(BaseModel):
    sittings: dict[str, Sitting]
    results: dict[str, Result] = {}


def write_parts(batches: Iterable[pl.DataFrame], folder: Path) -> list[Path]:
    folder.mkdir(parents=True)
    parts = []
    for number, batch in enumerate(batch for batch in batches if batch.height):
        parts.append(folder / f"{number}.arrow")
        with parts[-1].open("wb") as file:
            batch.write_ipc(file, compression="lz4")
    return parts


def examine(sittings: dict[str, Sitting], scratch: Path) -> dict[str, Result]:
    path = scratch / "exam.json"
    path.write_text(Exam(sittings=sittings).model_dump_json(), encoding="utf-8")
    in_fresh_process(path)
    return Exam.model_validate_json(path.read_bytes()).results


def in_fresh_process(path: Path) -> None:
    # -P keeps the working folder off the import path, as it is for a server.
    done = subprocess.run([sys.executable, "-P", "-m", __name__, str(path)], capture_output=True, check=False)
    if done.returncode:
        last_line = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        cause = (
            f"was ended by signal {-done.returncode}, perhaps for want of memory" if done.returncode < 0 else "failed"
        )
        raise WideDeepError(f"The process that scores the models {cause}. Nothing was changed. {last_line}".strip())


def sit_exam(path: Path) -> None:
    exam = Exam.model_validate_json(path.read_bytes())
    for role, sitting in exam.sittings.items():
        try:
            exam.results[role] = Result(checks=_sit(sitting))
        except (MemoryError, OSError):  # the machine's fault, which says nothing about the model
            raise
        except Exception as error:
            exam.results[role] = Result(error=first_line(error))
    path.write_text(exam.model_dump_json(), encoding="utf-8")


def _sit(sitting: Sitting) -> list[Check]:
    from widedeep.inference.scorer import Scorer

    scorer, rules, probed, logits = Scorer(ModelFolder(sitting.model)), sitting.rules, None, []
    for part in sitting.parts:
        rows = pl.read_ipc(part.read_bytes())
        logits.append(scorer.outputs(rows, ["logits"])["logits"])
        if probed is None:
            probed = pl.DataFrame([rows[name].head(_PROBED_ROWS) for name in scorer.inputs])
    if logits:
        np.save(sitting.logits, np.concatenate(logits))
    checks = [check_dry_run(scorer, probed)] if rules and rules.dry_run else []
    if rules and rules.latency_ms and probed is not None:
        checks.append(check_latency(scorer, probed, rules.latency_ms))
    return checks


if __name__ == "__main__":
    sit_exam(Path(sys.argv[1]))
