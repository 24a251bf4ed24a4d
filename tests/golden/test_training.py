from typing import get_args

import pytest

from harness.config.settings import Settings
from tests.golden.measurement import (
    REGENERATE,
    TRAINING_FILES,
    get_versions,
    load_case,
    measure_training,
)


@pytest.mark.parametrize("path", TRAINING_FILES, ids=lambda path: path.stem)
def test_training_is_unchanged_under_its_version(path):
    expected = load_case(path)
    assert get_versions(expected) == expected["versions"], f"a version changed: {REGENERATE}"
    actual = measure_training(expected)
    for name, expected_values in expected["values"].items():
        assert actual[name] == pytest.approx(expected_values, rel=1e-4, abs=1e-4), (
            f"the {name} changed: increment TRAINING_VERSION in harness/experiments/identity.py "
            f"(or the reader's `version`, if its own test fails too), then {REGENERATE}"
        )


def test_every_optimizer_has_a_golden_file():
    optimizers = set(get_args(Settings.model_fields["optimizer"].annotation))
    assert optimizers <= {path.stem for path in TRAINING_FILES}
