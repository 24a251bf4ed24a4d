import json
from pathlib import Path

import pytest

from harness.errors import UserError
from harness.records.serialization import load_record

PUBLISHED_RUNS_DIRECTORY = Path(__file__).parents[2] / "reports/runs"


def test_published_records_serialize_to_the_json_that_they_were_loaded_from():
    compared_count = 0
    for path in sorted(PUBLISHED_RUNS_DIRECTORY.glob("*.json")):
        payload = json.loads(path.read_bytes())
        if payload.get("reader") == "smarnet-alike":
            continue  # it is migrated to smarnet
        assert json.loads(load_record(path).model_dump_json(exclude_unset=True)) == payload, path
        compared_count += 1
    assert compared_count > 0


@pytest.mark.parametrize("text", ["", "[]", "{}", '{"kind": "run"}', '{"kind": "run"'])
def test_invalid_record_raises_a_user_error_that_names_its_file(text, tmp_path):
    path = tmp_path / "record.json"
    path.write_text(text)
    with pytest.raises(UserError, match=r"record\.json: "):
        load_record(path)
