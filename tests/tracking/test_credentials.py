import traceback

import pytest

from harness import Request
from harness.errors import UserError
from harness.experiments.optuna_search import open_optuna_storage
from harness.tracking.credentials import redact_credentials


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("to http://ana:secret@host:5000/api failed", "to http://***@host:5000/api failed"),
        ("postgresql+psycopg2://ana:s@e/c@host/db", "postgresql+psycopg2://***@host/db"),
        (
            "postgresql://host/db?user=ana&password=secret&a=1",
            "postgresql://host/db?user=ana&password=***&a=1",
        ),
        ("url: /api?access_token=secret failed", "url: /api?access_token=*** failed"),
        ("https://token@host", "https://***@host"),
        ("http://host:5000/api, ana@example.org", "http://host:5000/api, ana@example.org"),
        ("sqlite:////home/ana@work/mlflow.db", "sqlite:////home/ana@work/mlflow.db"),
    ],
)
def test_only_the_credentials_of_a_uri_are_redacted(text, expected):
    assert redact_credentials(text) == expected


@pytest.mark.parametrize(
    "uri",
    [
        "ana:secret@127.0.0.1:1",
        "htp://ana:my secret@127.0.0.1:1",
        "http://ana:secret@127.0.0.1:port",
        "postgresql+missing://127.0.0.1:1/db?password=secret",
        "postgresql://ana:secret@127.0.0.1:port/db",
    ],
)
def test_malformed_tracking_uri_is_reported_without_its_password(uri, run_cli, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    result = run_cli("report")
    assert result.status == 2
    assert "secret" not in result.out + result.err


def test_request_does_not_print_its_uris():
    uri = "postgresql://ana:secret@127.0.0.1/db"
    assert "secret" not in repr(Request(store=uri, optuna=uri))


@pytest.mark.parametrize(
    ("uri", "expected_reason"),
    [
        ("postgresql+pg8000://ana:{}@127.0.0.1:1/db", "driver is not installed .*pg8000"),
        ("postgresql+pg8000://127.0.0.1:1/db?password={}", "driver is not installed"),
        ("postgres://ana:{}@127.0.0.1:1/db", "Can't load plugin"),
        ("ana:{}@127.0.0.1:1/db", "Could not parse"),
        ("sqlite:////missing/directory/optuna.db", "unable to open"),
    ],
)
def test_unusable_optuna_uri_is_reported_without_its_password(uri, expected_reason, store):
    password = "secret"
    with pytest.raises(UserError, match=expected_reason) as error_info:
        open_optuna_storage(store, uri.format(password))
    assert password not in "".join(traceback.format_exception(error_info.value))
