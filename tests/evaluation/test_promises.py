import numpy as np
import pytest

from tests import kit
from widedeep.core.config.monitoring import MonitoringConfig
from widedeep.core.config.promotion import PromotionConfig
from widedeep.core.tasks.decision import Decision
from widedeep.evaluation.estimates import LabelledSample
from widedeep.evaluation.monitor.realised import label_alarms
from widedeep.evaluation.promises import measure_promises
from widedeep.tracking.gate import rules

CONFIG = kit.config(decision={"min_precision": 0.8, "costs": {"false_negative": 10}})
TASK = CONFIG.make_task(["no", "yes"], Decision(promises={"precision": (0.8, 1)}))


def acting_on(labels, units=None):
    """Rows of which the model acts on those with these labels, and on none of 100 negatives."""
    logits, labels = np.r_[np.ones(len(labels)), -np.ones(100)], np.r_[labels, np.zeros(100)]
    units = np.arange(len(labels)) if units is None else np.r_[units, units.max() + 1 + np.arange(100)]
    return LabelledSample(TASK, labels[:, None], np.ones(len(labels)), units), logits[:, None]


@pytest.mark.parametrize(
    ("hits", "rows", "status"),
    [
        (0, 0, "skipped"),
        (1, 2, "passed"),
        (74, 100, "passed"),
        (740, 1000, "failed"),
        (0, 10, "failed"),
        (10, 20, "failed"),
    ],
)
def test_the_gate_and_the_monitor_allow_for_chance_and_no_more(hits, rows, status):
    scored = acting_on(np.arange(rows) < hits)
    (check,) = rules.check_promises(*scored, PromotionConfig())
    assert (check.rule, check.status) == ("promised precision", status)
    alarms = label_alarms(*scored, "auc", None, MonitoringConfig(calibration=None), 0.005)
    assert [alarm.rule for alarm in alarms] == ["promise"] * (status == "failed")


def test_the_rows_of_a_group_count_as_one():
    (promise,) = measure_promises(*acting_on(np.arange(1000) < 740, np.arange(1000) // 10), 0.95)
    assert promise.margin == pytest.approx(1.645 * (0.8 * 0.2 / 100) ** 0.5 + 0.5 / 100, rel=0.15)


def test_the_gate_sees_a_bad_threshold_on_the_same_scores():
    random = np.random.default_rng(0)
    logits = random.normal(-1.5, 1.6, (2000, 1))
    sample = LabelledSample(TASK, 1.0 * (random.logistic(size=logits.shape) < logits), np.ones(2000), np.arange(2000))
    good, bad = ((sample.deciding(Decision(cut=cut)), logits) for cut in (np.log(0.1), 0))
    for candidate, champion, status in ((good, bad, "passed"), (bad, good, "failed")):
        (check,) = rules.check_decisions(candidate, champion, PromotionConfig())
        assert (check.rule, check.status) == ("cost", status)
