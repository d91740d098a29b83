import hashlib
import http.server
import socket
import threading
import time

import pytest
from data_fixtures import assert_is_cifar_fixture, cifar_files, start_python, tar_gz, write

from samosa_jax.data import download, load_dataset, progress
from samosa_jax.errors import SamosaError

NAME = "cifar-10-binary.tar.gz"
ARCHIVE = tar_gz(cifar_files("cifar10", "binary"))
CHECKSUM = f"sha256:{hashlib.sha256(ARCHIVE).hexdigest()}"


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        time.sleep(self.server.delay)
        status, body, length = self.server.reply
        self.send_response(status)
        self.send_header("Content-Length", length)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


def download_from(port):
    download.DOWNLOADS[NAME] = download.Download(f"http://127.0.0.1:{port}/{NAME}", CHECKSUM)


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def server():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.delay, server.reply = 0, 0, (200, ARCHIVE, len(ARCHIVE))
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        download_from(server.server_port)
        yield server
        server.shutdown()


def test_missing_data_is_downloaded_once_with_progress(server, cache, capsys, monkeypatch):
    monkeypatch.setattr(progress, "PATIENCE_SECONDS", 0)
    write(cache / "downloads", {f".{NAME}.draft": b"left by a killed job"})
    for _ in range(2):
        assert_is_cifar_fixture(load_dataset("cifar10"))
    assert server.requests == 1
    assert (cache / "downloads" / NAME).read_bytes() == ARCHIVE
    output = capsys.readouterr()
    assert f"Downloading {NAME}" in output.err
    assert not output.out


@pytest.mark.parametrize(
    "reply",
    [
        (200, ARCHIVE[:999], len(ARCHIVE)),
        (200, ARCHIVE[:999], 999),
        (200, b"<html>Sign in</html>", 20),
        (404, b"", 0),
    ],
    ids=["dropped connection", "cut-off file", "web page", "not found"],
)
def test_a_bad_download_is_not_kept(reply, server, tmp_path):
    good, server.reply = server.reply, reply
    with pytest.raises(SamosaError, match="Cannot download"):
        load_dataset("cifar10", tmp_path)
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and path.suffix != ".lock"]
    server.reply = good
    assert_is_cifar_fixture(load_dataset("cifar10", tmp_path))


def test_without_a_network_the_error_says_where_to_put_the_file(tmp_path):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        download_from(deaf.getsockname()[1])
        with pytest.raises(SamosaError) as caught:
            load_dataset("cifar10", tmp_path)
    assert f"save it as {tmp_path / NAME}" in str(caught.value)


def test_a_mistyped_archive_path_starts_no_download(server, tmp_path):
    with pytest.raises(SamosaError, match="does not exist"):
        load_dataset("cifar10", tmp_path / NAME)
    assert server.requests == 0


def test_jobs_that_start_together_download_once(server, tmp_path):
    server.delay = 0.5
    code = f"""
from samosa_jax.data import download, load_dataset
download.DOWNLOADS = {{{NAME!r}: download.{download.DOWNLOADS[NAME]!r}}}
print(load_dataset("cifar10", {str(tmp_path)!r}).digest)
"""
    jobs = [start_python(code) for _ in range(3)]
    digests = {job.communicate()[0].strip() for job in jobs}
    assert digests == {load_dataset("cifar10", tmp_path).digest}
    assert server.requests == 1
