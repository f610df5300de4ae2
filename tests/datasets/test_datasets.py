import gzip
import hashlib
import http.server
import threading
from collections import Counter

import numpy as np
import pytest

import ssvmjax
from ssvmjax.datasets import conll2000 as chunking
from ssvmjax.datasets import download

CONTENT = b"a small stand-in for a data set\n"
PAGES = {
    "/good": gzip.compress(CONTENT),
    "/other": gzip.compress(b"something else"),
    "/truncated": gzip.compress(CONTENT)[:-9],
    "/html": b"<html>moved</html>",
}


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        self.send_response(200 if self.path in PAGES else 404)
        self.end_headers()
        self.wfile.write(PAGES.get(self.path, b""))

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("SSVMJAX_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("SSVMJAX_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as running:
        running.requests = []
        threading.Thread(target=running.serve_forever, args=(0.01,)).start()
        yield running
        running.shutdown()


def source(server, *paths):
    urls = tuple(f"http://127.0.0.1:{server.server_port}{path}" for path in paths)
    return download.Source("set/file.gz", hashlib.sha256(CONTENT).hexdigest(), urls)


def test_a_download_tries_each_origin_and_is_cached(server):
    wanted = source(server, "/missing", "/other", "/good")
    assert download.read(wanted) == download.read(wanted) == CONTENT
    assert server.requests == ["/missing", "/other", "/good"]


@pytest.mark.parametrize(
    ("path", "cause"),
    [("/missing", "404"), ("/other", "checksum"), ("/truncated", "gzip"), ("/html", "gzip")],
)
def test_a_bad_download_is_refused_and_not_kept(server, tmp_path, path, cause):
    with pytest.raises(OSError, match=f"{cause}.*SSVMJAX_DATA"):
        download.read(source(server, path))
    assert list(tmp_path.rglob("*")) == []


def test_the_users_folder_comes_first_and_is_verified(server, tmp_path):
    path = tmp_path / "data/set/file.gz"
    path.parent.mkdir(parents=True)
    path.write_bytes(gzip.compress(CONTENT, compresslevel=1))
    assert download.read(source(server, "/good")) == CONTENT
    path.write_bytes(PAGES["/other"])
    with pytest.raises(ValueError, match=r"file\.gz is not the published file"):
        download.read(source(server, "/good"))
    assert server.requests == []
    assert path.read_bytes() == PAGES["/other"]


def test_ocr_has_the_published_counts(ocr):
    assert (len(ocr.x_train), len(ocr.x_test)) == (6251, 626)
    assert np.concatenate(ocr.x_train + ocr.x_test).shape == (52_152, 128)
    assert "".join(ocr.label_names[label] for label in ocr.y_test[0]) == "ommanding"


def test_ocr_folds_must_not_overlap():
    with pytest.raises(ValueError, match="fold 1 is in both"):
        ssvmjax.datasets.load_ocr(test_folds=[0, 1], train_folds=[1, 2])


def test_conll2000_has_the_published_counts(conll2000):
    assert (len(conll2000.x_train), len(conll2000.x_test)) == (8936, 2012)
    assert [sum(map(len, ys)) for ys in (conll2000.y_train, conll2000.y_test)] == [211_727, 47_377]
    assert (conll2000.n_features, conll2000.n_labels) == (76_325, 22)


def test_conll2000s_columns_are_its_frequent_windows_in_order(monkeypatch):
    rng = np.random.default_rng(0)
    text = [rng.choice(list("abc"), (size, 3)).tolist() for size in rng.integers(1, 6, 20)]
    parts = {chunking.TRAIN: text[:15], chunking.TEST: text[15:]}

    def read(source):
        return "\n\n".join("\n".join(map(" ".join, rows)) for rows in parts[source]).encode()

    def windows(sentences):
        for rows in sentences:
            for t in range(len(rows)):
                yield [
                    (
                        c,
                        at,
                        *(
                            rows[i][c] if 0 <= i < len(rows) else ""
                            for i in range(t + at, t + at + n)
                        ),
                    )
                    for c, at, n in chunking._TEMPLATES
                ]

    monkeypatch.setattr(download, "read", read)
    data = ssvmjax.datasets.load_conll2000(min_count=2)
    counts = Counter(window for token in windows(text[:15]) for window in token)
    kept = [window for window, count in counts.items() if count >= 2]
    found = np.concatenate([x.toarray() for x in data.x_train + data.x_test])
    assert found.tolist() == [[window in token for window in kept] for token in windows(text)]
