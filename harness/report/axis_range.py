"""Chooses an axis range that outliers do not stretch."""

from collections.abc import Sequence
from statistics import median_low
from typing import NamedTuple

_MAX_STRETCH = 4  # a point is an outlier if the range would exceed the bulk's by this factor
_MAX_MARGIN_RATIO = 3  # an interval is clipped at this multiple of the median margin
_MIN_BULK_WIDTH = 1.0  # in F1 points; without it, tiny differences would make outliers
_MAX_OUTLIER_FRACTION = 0.4


class AxisRange(NamedTuple):
    low: float
    high: float

    @property
    def width(self) -> float:
        return self.high - self.low

    def includes(self, value: float) -> bool:
        """Returns whether `value` is within the range."""
        return self.low <= value <= self.high

    def clip(self, value: float) -> float:
        """Returns the point of the range that is nearest to `value`."""
        return min(max(value, self.low), self.high)

    def extend(self, values: Sequence[float]) -> AxisRange:
        """Returns the smallest range that includes this one and `values`."""
        return AxisRange(min([self.low, *values]), max([self.high, *values]))

    def pad(self, fraction: float) -> AxisRange:
        """Returns the range with `fraction` of its width added at each end."""
        padding = fraction * (self.width or _MIN_BULK_WIDTH)
        return AxisRange(self.low - padding, self.high + padding)


def choose_axis_range(
    values: Sequence[float], margins: Sequence[float], required_values: Sequence[float] = ()
) -> AxisRange:
    """Returns a range for the intervals `values` ± `margins`, which includes `required_values`.

    The bulk is the 60% of the values with the narrowest range. The result includes as many
    values as it can within `_MAX_STRETCH` times that range.
    """
    max_margin = max(_MAX_MARGIN_RATIO * median_low(margins), _MIN_BULK_WIDTH)
    points = sorted(zip(values, (min(margin, max_margin) for margin in margins), strict=True))

    def find_narrowest_range(point_count: int) -> AxisRange:
        windows = (
            points[start : start + point_count] for start in range(len(points) - point_count + 1)
        )
        ranges = (
            AxisRange(
                min(value - margin for value, margin in window),
                max(value + margin for value, margin in window),
            ).extend(required_values)
            for window in windows
        )
        return min(ranges, key=lambda axis_range: axis_range.width)

    bulk_count = len(points) - int(_MAX_OUTLIER_FRACTION * len(points))
    max_width = _MAX_STRETCH * max(find_narrowest_range(bulk_count).width, _MIN_BULK_WIDTH)
    candidates = map(find_narrowest_range, range(len(points), bulk_count - 1, -1))
    return next(candidate for candidate in candidates if candidate.width <= max_width)
