"""The titles of leaderboards."""

from collections.abc import Iterable

from harness.analysis.leaderboards import Leaderboard

SHORT_HASH_LENGTH = 6


class LeaderboardTitles:
    """Gives each of `leaderboards` a distinct title, even if two data sets have one name."""

    def __init__(self, leaderboards: Iterable[Leaderboard]) -> None:
        self._datasets = {
            (leaderboard.dataset_name, leaderboard.dataset_fingerprint)
            for leaderboard in leaderboards
        }

    def format_dataset_name(self, leaderboard: Leaderboard) -> str:
        """Returns the data set's name, with its fingerprint if another data set has that name."""
        name = leaderboard.dataset_name
        if sum(other_name == name for other_name, _ in self._datasets) > 1:
            return f"{name} ({leaderboard.dataset_fingerprint[:SHORT_HASH_LENGTH]})"
        return name

    def format_title(self, leaderboard: Leaderboard) -> str:
        """Returns a title such as `train (3fa2c1), quick budget, earlier recipe`."""
        title = self.format_dataset_name(leaderboard)
        if leaderboard.budget:
            title += f", {leaderboard.budget} budget"
        if leaderboard.is_earlier_recipe:
            title += ", earlier recipe"
        return title

    def format_difference(self, leaderboard: Leaderboard, other: Leaderboard) -> str:
        """Returns the parts of `leaderboard`'s title that distinguish it from `other`."""
        parts = []
        if leaderboard.dataset_fingerprint != other.dataset_fingerprint:
            parts.append(self.format_dataset_name(leaderboard))
        if leaderboard.budget not in ("", other.budget):
            parts.append(f"{leaderboard.budget} budget")
        if leaderboard.is_earlier_recipe != other.is_earlier_recipe:
            parts.append("earlier recipe" if leaderboard.is_earlier_recipe else "current recipe")
        return ", ".join(parts)
