"""The choices of `harness report --spread`. The CLI imports this module on every start."""

from enum import StrEnum


class Spread(StrEnum):
    """What follows the ± of a score."""

    INTERVAL = "interval"  # the margin of its 95% confidence interval
    STD = "std"  # the sample standard deviation over seeds
