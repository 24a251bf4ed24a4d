"""A view of finished runs that omits those whose record cannot be read."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from harness.tracking.stored_run import StoredRun


class ReadableRuns(Mapping[str, StoredRun]):
    """Maps record ids to runs. A lookup reads only that id's record, and iteration reads all.

    An id has two runs if one was deleted, trained again and restored. The older one is used.
    """

    def __init__(
        self, stored_runs: Sequence[StoredRun], is_readable: Callable[[StoredRun], bool]
    ) -> None:
        """`stored_runs` is ordered oldest first."""
        self.unfiltered_runs = stored_runs
        self._is_readable = is_readable
        self._runs_by_id: dict[str, list[StoredRun]] = {}
        for stored_run in stored_runs:
            self._runs_by_id.setdefault(stored_run.id, []).append(stored_run)

    def __getitem__(self, record_id: str) -> StoredRun:
        stored_run = next(filter(self._is_readable, self._runs_by_id[record_id]), None)
        if stored_run is None:
            raise KeyError(record_id)
        return stored_run

    def __iter__(self) -> Iterator[str]:
        return (record_id for record_id in self._runs_by_id if record_id in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)
