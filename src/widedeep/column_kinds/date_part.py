"""The hour, weekday (from Monday), day of the month or month of a datetime in UTC, counted from 0."""

from __future__ import annotations

import calendar
from typing import TYPE_CHECKING, Literal

from widedeep.column_kinds.base import Categorical, ColumnStatistics, Values

if TYPE_CHECKING:
    import tensorflow as tf

    from widedeep.config.data import InputType

_SIZES = {"hour": 24, "weekday": 7, "day": 31, "month": 12}
_DAY = 86_400


class DatePart(Categorical):
    readable = ("datetime",)

    kind: Literal["date_part"]
    part: Literal["hour", "weekday", "day", "month"]

    def known_ids(self, learned: ColumnStatistics) -> int:
        return _SIZES[self.part]

    def ids(self, values: Values) -> tuple[tf.Tensor, tf.Tensor]:
        import tensorflow as tf

        seconds = tf.cast(tf.floor(tf.where(tf.math.is_finite(values.items), values.items, 0.0)), tf.int64)
        return _part_of(seconds, self.part), tf.math.is_nan(values.items)

    def name_of(self, id_: int, learned: ColumnStatistics, type_: InputType) -> str:
        names = {"weekday": calendar.day_name[:], "month": calendar.month_name[1:]}.get(self.part)
        return f"{self.source}.{self.part}={names[id_] if names else id_ + (self.part == 'day')}"


def _part_of(seconds: tf.Tensor, part: str) -> tf.Tensor:
    if part == "hour":
        return seconds % _DAY // 3600
    days = seconds // _DAY
    if part == "weekday":
        return (days + 3) % 7
    # The Gregorian calendar repeats every 146,097 days. Years start in March here, so that a leap day comes last.
    of_era = (days + 719_468) % 146_097
    year = (of_era - of_era // 1460 + of_era // 36_524 - of_era // 146_096) // 365
    of_year = of_era - (365 * year + year // 4 - year // 100)
    month = (5 * of_year + 2) // 153
    return of_year - (153 * month + 2) // 5 if part == "day" else (month + 2) % 12
