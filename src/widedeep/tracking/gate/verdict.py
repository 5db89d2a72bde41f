"""What the gate found, as `promote --json` prints it and MLflow keeps it."""

from typing import Any, Literal

from pydantic import BaseModel

from widedeep.core.markdown import as_text, table
from widedeep.core.tasks.metrics import format_metric

Outcome = Literal["promoted", "forced", "passed", "refused", "unchanged"]


class Check(BaseModel):
    rule: str
    status: Literal["passed", "failed", "skipped"]
    detail: str
    figures: dict[str, float] = {}

    @classmethod
    def of(cls, rule: str, is_met: object, detail: str, **figures: float) -> "Check":
        return cls(rule=rule, status="passed" if is_met else "failed", detail=detail, figures=figures)

    @classmethod
    def skipped(cls, rule: str, why: str) -> "Check":
        return cls(rule=rule, status="skipped", detail=why)


class Verdict(BaseModel):
    format_version: int = 1
    outcome: Outcome = "refused"  # `passed` is that of a dry run
    name: str
    candidate: str
    champion: str | None  # when the gate began
    rows: str | None = None  # which rows were scored, in words
    row_count: int | None = None
    metric: str | None = None
    metrics: dict[str, dict[str, float]] = {}  # of the candidate and the champion, on those rows
    known_metrics: dict[str, dict[str, float]] = {}  # on the rows of groups that they know, if the split has those
    checks: list[Check] = []
    weakest: list[str] = []  # for each metric, the segments in which the candidate is provably weak
    warnings: list[str] = []
    reason: str = ""
    rules: dict[str, Any] = {}

    @property
    def failed(self) -> list[str]:
        return [check.rule for check in self.checks if check.status == "failed"]

    def subject(self) -> str:
        rival = f"against the champion, version {self.champion}" if self.champion else "with no champion yet"
        return f"Version {self.candidate} of {self.name}, {rival}" + (f", on {self.rows}." if self.rows else ".")

    def conclusion(self) -> str:
        version, failed = f"Version {self.candidate}", ", ".join(self.failed)
        stays = f"Version {self.champion} stays the champion." if self.champion else "There is still no champion."
        is_overtaken = "same champion" in self.failed
        return {
            "promoted": f"{version} is now models:/{self.name}@champion.",
            "forced": f"{version} is now models:/{self.name}@champion, by force. It failed: {failed}.",
            "passed": f"{version} would be promoted. Nothing was changed.",
            "refused": f"{version} is refused. It failed: {failed}." + ("" if is_overtaken else f" {stays}"),
            "unchanged": f"{version} is the champion already.",
        }[self.outcome]

    def as_markdown(self) -> str:
        checks = table(["rule", "result", "detail"], [(c.rule, c.status, c.detail) for c in self.checks])
        parts = [f"# {as_text(self.conclusion())}", as_text(self.subject()), checks]
        if self.metrics:
            names = next(iter(self.metrics.values()))
            rows = [[name, *(format_metric(values.get(name)) for values in self.metrics.values())] for name in names]
            parts.append(table(["metric", *self.metrics], rows))
        parts += [f"By segment: {as_text(found)}." for found in self.weakest]
        parts += [f"Warning: {as_text(warning)}" for warning in self.warnings]
        parts += [f"Reason: {as_text(self.reason)}"] if self.reason else []
        return "\n\n".join(parts) + "\n"
