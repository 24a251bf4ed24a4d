"""A resumable Optuna study with TPE sampling and median pruning.

Only the scheduling process uses Optuna's storage. A worker gets the complete trials' curves.
"""

import math
import os
import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import islice, product

import optuna
from optuna.exceptions import StorageInternalError
from optuna.trial import FrozenTrial, TrialState
from sqlalchemy.exc import SQLAlchemyError

from harness.config.formatting import SettingValue
from harness.errors import UserError
from harness.experiments.job_callback import PruningPredicate
from harness.experiments.pruning import STARTUP_TRIAL_COUNT, should_prune
from harness.experiments.search_space import SearchDimension, SearchSpace
from harness.experiments.study import SearchRange
from harness.records.run import LearningCurvePoint
from harness.records.tuning import TrialRecord
from harness.tracking.credentials import redact_credentials
from harness.tracking.sqlite import build_sqlite_uri, create_database
from harness.tracking.store import RunStore
from harness.tracking.stored_run import StoredRun

_MIN_DISTINCT_SCORES_FOR_IMPORTANCE = 3
_DATABASE_FILE = "optuna.db"
# The names of user attributes in Optuna's storage.
_ELAPSED_SECONDS_ATTRIBUTE = "seconds"
_TRAIN_SECONDS_ATTRIBUTE = "train_seconds"
_MLFLOW_RUN_ATTRIBUTE = "mlflow_run"


@contextmanager
def suppress_optuna_messages() -> Iterator[None]:
    """Hides Optuna's INFO messages, and the warnings that this module is expected to cause."""
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
        # A resumed trial reports its curve again.
        warnings.filterwarnings("ignore", "The reported value is ignored")
        yield


def open_optuna_storage(store: RunStore, uri: str | None) -> optuna.storages.RDBStorage:
    """Opens `uri`, or else HARNESS_OPTUNA_URI, or else a SQLite file in `store.directory`."""
    uri = uri or os.environ.get("HARNESS_OPTUNA_URI")
    if not uri:
        database_path = store.directory / _DATABASE_FILE
        with store.get_file_lock("optuna"):
            create_database(database_path, optuna.storages.RDBStorage)
        uri = build_sqlite_uri(database_path)
    try:
        return optuna.storages.RDBStorage(uri)
    except ImportError as error:
        reason = f"its driver is not installed ({error.__cause__ or error})"
    except (SQLAlchemyError, StorageInternalError, RuntimeError, ValueError) as error:
        reason = str(error).partition("\n")[0]
    # Outside the handlers, because a chained exception would print the credentials.
    raise UserError(
        f"cannot open Optuna's database {redact_credentials(uri, uri)}: "
        f"{redact_credentials(reason, uri)}"
    )


def _suggest_value(trial: optuna.Trial, name: str, dimension: SearchDimension) -> SettingValue:
    if not isinstance(dimension, SearchRange):
        return trial.suggest_categorical(name, dimension)
    if dimension.is_integer:
        return trial.suggest_int(name, int(dimension.low), int(dimension.high), log=dimension.log)
    return trial.suggest_float(name, dimension.low, dimension.high, log=dimension.log)


def _report_curve(trial: optuna.Trial, curve: Sequence[LearningCurvePoint]) -> None:
    for index, point in enumerate(curve):
        trial.report(point.f1, index)


def _get_curve_scores(trial: FrozenTrial) -> list[float]:
    return [score for _, score in sorted(trial.intermediate_values.items())]


class OptunaSearch:
    """Samples trials until a limit is reached, starting with those that were interrupted."""

    def __init__(
        self,
        storage: optuna.storages.RDBStorage,
        name: str,
        space: SearchSpace,
        *,
        trial_limit: int | None,
        timeout_seconds: float | None,
    ) -> None:
        """Creates or loads the study `name`. Both limits include what earlier commands used."""
        self._storage = storage
        self._space = space
        self._trial_limit = trial_limit
        self._timeout_seconds = timeout_seconds
        self._study = optuna.create_study(
            storage=storage, study_name=name, direction="maximize", load_if_exists=True
        )
        self._start_time = time.time() - self._study.user_attrs.get(_ELAPSED_SECONDS_ATTRIBUTE, 0)
        interrupted_trials = self._study.get_trials(states=[TrialState.RUNNING])
        self._interrupted_numbers = [trial.number for trial in interrupted_trials]
        # The number of trials that `start_trial` will return, if there is a limit.
        self.expected_trial_count: int | None = None
        if trial_limit:
            new_trial_count = max(0, trial_limit - len(self._study.trials))
            self.expected_trial_count = len(interrupted_trials) + new_trial_count

    def start_trial(self) -> optuna.Trial | None:
        """Returns an interrupted or a new trial, or None if a limit has been reached."""
        if self._interrupted_numbers:
            number = self._interrupted_numbers.pop(0)
            self._study.sampler = self._create_sampler(number)
            study_id = self._storage.get_study_id_from_name(self._study.study_name)
            trial_id = self._storage.get_trial_id_from_study_id_trial_number(study_id, number)
            return optuna.Trial(self._study, trial_id)
        trial_count = len(self._study.trials)
        if self._trial_limit and trial_count >= self._trial_limit:
            return None
        if self._timeout_seconds and self._get_elapsed_seconds() >= self._timeout_seconds:
            return None
        self._study.sampler = self._create_sampler(trial_count)
        return self._study.ask()

    def suggest_settings(self, trial: optuna.Trial) -> dict[str, SettingValue]:
        """Returns the settings of the trial that `start_trial` has just returned."""
        return {
            name: _suggest_value(trial, name, dimension) for name, dimension in self._space.items()
        }

    def create_pruning_predicate(self) -> PruningPredicate:
        """Returns a picklable predicate that compares a curve with the trials complete so far."""
        curves = map(_get_curve_scores, self._study.get_trials(states=[TrialState.COMPLETE]))
        return partial(should_prune, [curve for curve in curves if curve])

    def finish_trial(self, trial: optuna.Trial, stored_run: StoredRun | None) -> None:
        """Records the result of `trial` from its finished run, or as failed if there is none."""
        self._study.set_user_attr(_ELAPSED_SECONDS_ATTRIBUTE, self._get_elapsed_seconds())
        if stored_run is None:
            self._study.tell(trial, state=TrialState.FAIL)
            return
        record = stored_run.run_record
        _report_curve(trial, record.curve)
        trial.set_user_attr(_TRAIN_SECONDS_ATTRIBUTE, record.cost.train_seconds)
        trial.set_user_attr(_MLFLOW_RUN_ATTRIBUTE, stored_run.mlflow_run_id)
        if record.is_pruned:
            self._study.tell(trial, state=TrialState.PRUNED)
        else:
            self._study.tell(trial, record.scores["held_out_f1"], TrialState.COMPLETE)

    def list_trials(self) -> list[TrialRecord]:
        """Returns the summary of each trial within the limit."""
        return [
            TrialRecord(
                number=trial.number,
                state=trial.state.name.lower(),
                settings=trial.params,
                f1=trial.value,
                seconds=trial.user_attrs.get(_TRAIN_SECONDS_ATTRIBUTE, 0),
            )
            for trial in self._study.trials[: self._trial_limit]
        ]

    def get_best_settings(self) -> dict[str, SettingValue]:
        """Returns the settings of the best complete trial, which are empty if there is none."""
        trials = self._list_complete_trials()
        return max(trials, key=lambda trial: trial.value or 0).params if trials else {}

    def compute_importances(self) -> dict[str, float]:
        """Returns each setting's PED-ANOVA importance, or nothing if too few scores differ."""
        distinct_scores = {trial.value for trial in self._list_complete_trials()}
        if len(distinct_scores) < _MIN_DISTINCT_SCORES_FOR_IMPORTANCE:
            return {}
        evaluator = optuna.importance.PedAnovaImportanceEvaluator()
        importances = optuna.importance.get_param_importances(self._study, evaluator=evaluator)
        return {name: float(importance) for name, importance in importances.items()}

    def _list_complete_trials(self) -> list[FrozenTrial]:
        trials = self._study.trials[: self._trial_limit]
        return [trial for trial in trials if trial.state == TrialState.COMPLETE]

    def _get_elapsed_seconds(self) -> float:
        return float(time.time() - self._start_time)

    def _create_sampler(self, trial_number: int) -> optuna.samplers.BaseSampler:
        # With one seed for all trials, a resumed study would sample its first trials again.
        sampler = optuna.samplers.TPESampler(
            seed=trial_number, n_startup_trials=STARTUP_TRIAL_COUNT, constant_liar=True
        )
        if grid_point := self._get_grid_point(trial_number):
            return optuna.samplers.PartialFixedSampler(grid_point, sampler)
        return sampler

    def _get_grid_point(self, trial_number: int) -> dict[str, SettingValue] | None:
        """Enumerates a space of lists, if the trial limit covers every combination."""
        choices = [dimension for dimension in self._space.values() if isinstance(dimension, list)]
        if len(choices) < len(self._space) or self._trial_limit is None:
            return None
        if not trial_number < math.prod(map(len, choices)) <= self._trial_limit:
            return None
        values = next(islice(product(*choices), trial_number, None))
        return dict(zip(self._space, values, strict=True))
