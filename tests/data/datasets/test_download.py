import hashlib
import threading
from dataclasses import replace
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import requests

from harness.data.datasets.download import RemoteFile, download_file
from harness.data.datasets.official import locate_or_download
from harness.errors import UserError

CONTENT = bytes(range(256)) * 2000


class RangeRequestHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        range_header = self.headers.get("Range")
        self.server.range_headers.append(range_header)
        start = 0
        if range_header and self.server.supports_ranges:
            start = int(range_header.removeprefix("bytes=").removesuffix("-"))
        self.send_response(HTTPStatus.PARTIAL_CONTENT if start else HTTPStatus.OK)
        self.send_header("Content-Length", str(len(CONTENT) - start))
        self.end_headers()
        self.wfile.write(CONTENT[start : self.server.truncation_offset])


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), RangeRequestHandler) as server:
        server.range_headers = []
        server.supports_ranges = True
        server.truncation_offset = None
        url = f"http://127.0.0.1:{server.server_port}/train-v1.1.json"
        server.remote = RemoteFile(url, len(CONTENT), hashlib.sha256(CONTENT).hexdigest())
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("supports_ranges", [True, False])
def test_interrupted_download_resumes_and_is_not_repeated(supports_ranges, server, tmp_path):
    server.supports_ranges = supports_ranges
    server.truncation_offset = 2**17
    with pytest.raises(requests.RequestException):
        download_file(server.remote, tmp_path)
    server.truncation_offset = None
    for _ in range(2):
        assert download_file(server.remote, tmp_path).read_bytes() == CONTENT
    assert server.range_headers == [None, f"bytes={2**17}-"]


def test_download_with_wrong_checksum_is_deleted(server, tmp_path):
    with pytest.raises(UserError, match="wrong SHA-256"):
        download_file(replace(server.remote, sha256="0" * 64), tmp_path)
    assert not list(tmp_path.glob("*.json"))
    assert not list(tmp_path.glob("*.part"))


def test_network_error_names_local_files_and_directory(server, monkeypatch, tmp_path):
    server.truncation_offset = 0
    monkeypatch.setenv("HARNESS_DATA", str(tmp_path))
    with pytest.raises(UserError, match=r"put train-v1\.1\.json in .*squad/; --dataset sample"):
        locate_or_download([server.remote], "squad")
