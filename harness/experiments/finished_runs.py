"""A snapshot of a store's finished runs, so that planning needs one query."""

from collections import defaultdict

from harness.inference.checkpoint import CHECKPOINT_DIRECTORY
from harness.records.run import RunSpec
from harness.tracking.store import RunStore
from harness.tracking.stored_run import StoredRun


class FinishedRuns:
    """The runs that were finished when it was constructed."""

    def __init__(self, store: RunStore) -> None:
        self.by_id = store.get_finished_runs_by_id(kind="run")
        self._by_training_id: dict[str, list[StoredRun]] = defaultdict(list)
        for stored_run in self.by_id.unfiltered_runs:
            self._by_training_id[stored_run.training_id].append(stored_run)

    def has_missing_weights(self, spec: RunSpec) -> bool:
        """Returns whether `spec` is a new decoding of a stored training that has no checkpoint.

        An imported run has none. Training it again on other hardware would give other weights,
        and their difference would be reported as the effect of the decoding.
        """
        if spec.id in self.by_id or spec.training_id not in self._by_training_id:
            return False
        stored_runs = self._by_training_id[spec.training_id]
        return not any(stored_run.has_artifact(CHECKPOINT_DIRECTORY) for stored_run in stored_runs)
