"""Updates the golden files: `python -m tests.golden.regenerate`, from the repository's root.

It rewrites only the files whose versions have been incremented, and adds one for each built-in
reader whose default settings have none. So it cannot hide a change under an unchanged version.
"""

import json
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from readers import registry
from tests.golden.measurement import (
    GOLDEN_DIRECTORY,
    READER_FILES,
    TRAINING_FILES,
    get_default_settings,
    get_versions,
    has_default_settings,
    load_case,
    measure_reader,
    measure_training,
)


def format_case(case):
    """Returns JSON with one line for each setting, tensor or list, so that diffs are readable."""
    members = []
    for key, value in case.items():
        text = json.dumps(value)
        if isinstance(value, dict):
            lines = [f"  {json.dumps(name)}: {json.dumps(item)}" for name, item in value.items()]
            text = "{\n" + ",\n".join(lines) + "\n }"
        members.append(f" {json.dumps(key)}: {text}")
    return "{\n" + ",\n".join(members) + "\n}\n"


def write_case(path, case):
    if path.parent.name == "readers":
        with TemporaryDirectory() as directory:
            values = measure_reader(case, Path(directory))
    else:
        values = {"values": measure_training(case)}
    inputs = {key: case[key] for key in ("reader", "settings") if key in case}
    path.write_text(format_case(inputs | {"versions": get_versions(case)} | values))
    print(f"wrote {path}")


def main():
    for path in *READER_FILES, *TRAINING_FILES:
        case = load_case(path)
        if case["versions"] != get_versions(case):
            write_case(path, case)
    covered = {
        case["reader"] for case in map(load_case, READER_FILES) if has_default_settings(case)
    }
    for name in sorted(registry.BUILT_IN.keys() - covered):
        paths = (GOLDEN_DIRECTORY / f"readers/{name}-{number}.json" for number in count(1))
        new_path = next(path for path in paths if not path.exists())
        write_case(new_path, {"reader": name, "settings": get_default_settings(name)})


if __name__ == "__main__":
    main()
