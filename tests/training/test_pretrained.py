"""Tables by name, against a local mock of Hugging Face with synthetic tables."""

import hashlib
import io
import sys
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from huggingface_hub import constants
from safetensors.numpy import save

from hw3 import embeddings
from hw3.embeddings import load

DIMS = 50, 100, 200, 300
MINILM = "/sentence-transformers/all-MiniLM-L6-v2/resolve/main/"


def build_files():
    with zipfile.ZipFile(glove := io.BytesIO(), "w") as archive:
        for dim in DIMS:
            archive.writestr(f"glove.6B.{dim}d.txt", f"the{' 0.5' * dim}\ncat{' -1' * dim}\n")
    table = np.float32([[9, 9], [1, 2], [9, 9], [3, 6], [9, 9]])
    return {
        "/stanfordnlp/glove/resolve/main/glove.6B.zip": glove.getvalue(),
        MINILM + "vocab.txt": b"[PAD]\ncat\n##ing\ndog\n!\n",
        MINILM + "model.safetensors": save({"embeddings.word_embeddings.weight": table}),
    }


class MockHubHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.requests.append((self.command, self.path))
        if self.server.is_unresponsive:
            self.server.finished.wait()
            return
        content = self.server.files.get(self.path)
        self.send_response(200 if content else 403)
        self.send_header("X-Repo-Commit", "a" * 40)
        self.send_header("ETag", hashlib.sha256(content or b"").hexdigest())
        self.send_header("Content-Length", len(content or b""))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(self.server.files.get(self.path, b""))

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), MockHubHandler) as server:
        server.files, server.requests = build_files(), []
        server.is_unresponsive, server.finished = False, threading.Event()
        url = f"http://127.0.0.1:{server.server_port}"
        template = url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        # Windows may refuse to make a symbolic link.
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_SYMLINKS", sys.platform == "win32")
        monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", constants.DEFAULT_ETAG_TIMEOUT)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.finished.set()
        server.shutdown()


def test_one_download_serves_every_size_of_glove(hub):
    assert load("glove-50")["cat"].tolist() == [-1] * 50
    hub.requests.clear()
    assert [load(f"GloVe-{dim}", limit=1).vectors.shape for dim in DIMS] == [(1, d) for d in DIMS]
    assert hub.requests == []


def test_minilm_keeps_whole_words_and_is_mean_centred(hub):
    table = load("minilm")
    assert (table.words, table.vectors.tolist()) == (["cat", "dog"], [[-1, -2], [1, 2]])


def test_file_takes_precedence_over_table_name(hub, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "minilm").write_text("mine 1 2\n")
    assert (load("minilm").words, hub.requests) == (["mine"], [])


def test_unresponsive_server_times_out_without_retries(hub, monkeypatch):
    hub.is_unresponsive = True
    monkeypatch.setattr(embeddings, "CONNECT_TIMEOUT", 0.3)
    with pytest.raises(ConnectionError, match=r"cannot download minilm.*shipped vectors work"):
        load("minilm")
    assert len(hub.requests) <= 1


def test_refused_download_reports_the_status_and_a_remedy(hub):
    hub.files.clear()
    with pytest.raises(ConnectionError) as caught:
        load("glove-50")
    assert str(caught.value) == (
        "cannot download glove-50 (862 MB) from Hugging Face: the request was refused (HTTP 403)."
        " Try later, or on another network. The shipped vectors work offline."
    )
