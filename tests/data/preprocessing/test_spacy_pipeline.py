import json

import pytest

from harness.data.preprocessing.spacy_pipeline import resolve_pipeline
from harness.errors import UserError
from tests.helpers.http import serve_json

# It runs before spaCy's command, hides pip, and points spaCy at the test's server.
SITE_CUSTOMIZATION = """
import sys
sys.modules["pip"] = None
from spacy import about
about.__compatibility__ = about.__download_url__ = {url}
"""


@pytest.mark.slow
def test_failed_download_reports_the_reason_of_each_tool(tmp_path, monkeypatch):
    conda_path = tmp_path / "conda"
    conda_path.write_text("#!/bin/sh\necho 'no space left on device' >&2\nexit 1\n")
    conda_path.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    compatibility = {"spacy": {"3.8": {"de_core_news_sm": ["3.8.0"]}}}
    with serve_json(compatibility) as url:
        (tmp_path / "sitecustomize.py").write_text(SITE_CUSTOMIZATION.format(url=json.dumps(url)))
        with pytest.raises(UserError) as error_info:
            resolve_pipeline("de_core_news_sm")
    message = str(error_info.value)
    assert "conda: no space left on device" in message
    assert "spaCy requires either pip or uv" in message
    assert "spacy download" not in message
    assert message.isprintable()
