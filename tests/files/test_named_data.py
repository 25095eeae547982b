import functools
import hashlib
import http.server
import threading

import numpy as np
import platformdirs
import pytest
import scipy.io
import scipy.sparse

from pgvi.data import named
from pgvi.data.download import fetch
from pgvi.data.sources import SOURCES, Source
from pgvi.errors import InputError

CONTENT = b"what is up, doc?"
SHA256 = f"sha256:{hashlib.sha256(CONTENT).hexdigest()}"
BLOB = "blob:bd9dbf5aae1a3862dd1526723246b20206e5fc37"  # as `git hash-object` gives it
NAME = "multilabel/sample.mat"


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serves tmp_path/remote on loopback, with an empty cache and no $PGVI_DATA."""
    remote = tmp_path / "remote"
    remote.mkdir()
    (remote / "sample.mat").write_bytes(CONTENT)

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            self.server.requests += 1

    httpd = http.server.HTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=remote))
    httpd.requests, httpd.file, httpd.cache = 0, remote / "sample.mat", tmp_path / "cache"
    httpd.url = f"http://127.0.0.1:{httpd.server_port}/sample.mat"
    threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.delenv("PGVI_DATA", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(platformdirs, "user_cache_path", lambda _: httpd.cache)
    monkeypatch.setitem(SOURCES, NAME, Source(httpd.url, SHA256))
    yield httpd
    httpd.shutdown()
    httpd.server_close()


@pytest.mark.parametrize("digest", [SHA256, BLOB])
def test_a_file_is_downloaded_once(server, monkeypatch, digest):
    monkeypatch.setitem(SOURCES, NAME, Source(server.url, digest))
    assert fetch(NAME).read_bytes() == fetch(NAME).read_bytes() == CONTENT
    assert server.requests == 1


@pytest.mark.parametrize("served", [CONTENT[:5], CONTENT.upper()])
def test_a_truncated_or_altered_download_is_not_kept(server, served):
    server.file.write_bytes(served)
    with pytest.raises(InputError, match="wrong hash"):
        fetch(NAME)
    assert not [path for path in server.cache.rglob("*") if path.is_file()]


def test_a_damaged_cache_is_replaced(server):
    fetch(NAME).write_bytes(b"damaged")
    assert fetch(NAME).read_bytes() == CONTENT


def test_without_a_download_the_error_says_which_file_to_put_where(server, tmp_path, monkeypatch):
    server.file.unlink()
    monkeypatch.setenv("PGVI_DATA", str(tmp_path / "own"))
    with pytest.raises(InputError) as raised:
        fetch(NAME)
    assert server.url in str(raised.value)
    assert str(tmp_path / "own" / NAME) in str(raised.value)


def test_the_music_layout_is_read_from_the_users_folder(tmp_path, monkeypatch):
    labels = np.eye(3, 8)
    (tmp_path / "multilabel").mkdir()
    variables = {"data": np.ones((8, 2)), "target": labels, "candidate_labels": np.ones((3, 8))}
    scipy.io.savemat(tmp_path / "multilabel/music_emotion.mat", variables)
    monkeypatch.setenv("PGVI_DATA", str(tmp_path))
    data = named.load_multilabel("Music_Emotion")
    assert (data.labels == labels.T).all()
    assert data.candidates.shape == (8, 3)


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(InputError, match=r"'corel'.*corel5k"):
        named.load_multilabel("corel")


def test_the_default_set_has_up_to_three_digits_in_a_row():
    data = named.load_multilabel("digits")
    assert data.features.shape == (2000, 192)
    assert set(data.labels.sum(axis=1)) == {1, 2, 3}


def test_public_multilabel_sets(data_dir):
    corel, flickr, esp = map(named.load_multilabel, ["Corel5k", "mirflickr", "espgame"])
    assert scipy.sparse.issparse(corel.features)
    assert (corel.features.shape, corel.labels.shape) == ((5000, 499), (5000, 374))
    assert 1 - flickr.labels.sum() / flickr.candidates.sum() == pytest.approx(0.47, abs=0.01)
    assert "not the paper's" in esp.note


def test_public_images_and_recordings(data_dir):
    camel = named.load_shape("camel")
    assert (camel.known[60] < 0).mean() == pytest.approx(0.6, abs=0.01)
    assert ((camel.known[60] == camel.truth) | (camel.known[60] < 0)).all()
    assert all(named.load_silhouette(name)[0, 0] == 1 for name in named.SILHOUETTE_NAMES)
    hapt = named.load_recording("hapt")
    assert [hapt.classes[label] for label in hapt.labels[0][[249, 1231, 1232]]] == [
        *("STANDING", "STANDING", "STAND_TO_SIT")
    ]
    assert hapt.labels[0][248] == -1
    assert named.load_recording("room").signals[0].shape == (10129, 16)
    assert np.count_nonzero(np.diff(named.load_recording("robot").labels[0])) == 395
