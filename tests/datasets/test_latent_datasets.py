import io
import json
import tarfile

import numpy as np
import pytest

from ssvmjax import datasets
from ssvmjax.datasets import Document, litbank
from tests.support.helpers import SAMPLE


@pytest.mark.parametrize(
    "text",
    [SAMPLE, "\ufeff" + SAMPLE.replace("\n", "\r\n"), SAMPLE.replace("0 ", "0\t").replace("|", "")],
    ids=["plain", "windows", "tabs"],
)
def test_a_conll2012_file_or_folder_is_read(tmp_path, text):
    (tmp_path / "a.gold_conll").write_bytes(text.encode())
    (document,) = datasets.read_conll2012(tmp_path / "a.gold_conll")
    assert datasets.read_conll2012(tmp_path) == [document]
    assert document.sentences == [["Zoë", "met", "her", "brother"], ["He", "#"]]
    assert document.mentions == [(0, 0, 1), (0, 2, 4), (0, 2, 3), (1, 0, 1)]
    assert document.clusters == [1, 12, 1, 12]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("NN 12)", "NN -", "line 4 opens cluster 12"),
        ("(12|(1)", "(1)", "line 5 closes cluster 12"),
        ("VBD -", "VBD", "line 3 ends in 'VBD'"),
        ("#end document", "", "no '#end document'"),
        ("#begin document", "#", "line 2 is not after"),
    ],
)
def test_a_broken_conll2012_file_is_refused(tmp_path, old, new, message):
    (tmp_path / "a.conll").write_bytes(SAMPLE.replace(old, new).encode())
    with pytest.raises(ValueError, match=rf"a\.conll: .*{message}"):
        datasets.read_conll2012(tmp_path / "a.conll")


def test_a_document_checks_its_mentions():
    with pytest.raises(ValueError, match="mention 0 is words 1:3 of sentence 0, which has 2"):
        Document(sentences=[["a", "b"]], mentions=[(0, 1, 3)])
    with pytest.raises(ValueError, match="mention 1 starts before"):
        Document(sentences=[["a", "b"]], mentions=[(0, 1, 2), (0, 0, 1)])
    with pytest.raises(ValueError, match="1 mentions but 2 clusters"):
        Document(sentences=[["a"]], mentions=[(0, 0, 1)], clusters=[0, 0])


def test_pair_features_have_fixed_columns_and_ignore_the_clusters():
    text = {
        "sentences": [["Ann", "saw", "her", "cat"]],
        "mentions": [(0, 0, 1), (0, 2, 4), (0, 2, 3)],
    }
    bare, labelled = (
        datasets.mention_pair_features(Document(**text, clusters=c)) for c in (None, [0, 1, 0])
    )
    assert (bare != labelled).nnz == 0
    assert np.flatnonzero(bare.sum(axis=1)).tolist() == [1, 2, 5]
    lone = datasets.mention_pair_features(Document(sentences=[["it"]], mentions=[(0, 0, 1)]))
    assert lone.shape == (1, bare.shape[1])


def test_litbank_is_picked_out_of_its_repositorys_archive():
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        for name in ("x/coref/tsv/a.ann", "x/quotations/tsv/b.ann", "x/coref/conll/a.conll"):
            tar.addfile(tarfile.TarInfo(name))
    assert json.loads(litbank.SOURCE.select(buffer.getvalue())) == {"a.ann": ""}


def test_litbank_has_the_published_counts_and_split(real_data):
    listed = real_data("litbank/tenfold_splits/3")
    corpus = datasets.load_litbank(split=3)
    documents = [document for part in corpus for document in part]
    assert sum(len(d.mentions) for d in documents) == 29_103
    assert sum(len(set(d.clusters)) for d in documents) == 7_927
    assert sum(len(words) for d in documents for words in d.sentences) == 210_532
    for part, name in zip(corpus, ("train", "dev", "test"), strict=True):
        assert {f"{d.name}.tsv" for d in part} == set((listed / f"{name}.ids").read_text().split())


def test_ohsumed_has_the_published_counts_and_is_shuffled(real_data):
    real_data("ohsumed")
    data = datasets.load_ohsumed(fold=2)
    ys = data.y_train + data.y_validation + data.y_test
    assert (len(data.y_train), len(data.y_test), data.x_test[0].shape) == (63, 21, (138, 45))
    assert np.bincount(np.concatenate(ys)).tolist() == [11_303, 2_585, 2_252]
    assert np.mean([y[:10].astype(bool).mean() for y in ys]) < 0.35


def test_the_dna_sets_have_their_documented_counts(real_data):
    real_data("uniprobe_motif"), real_data("yeast_ars")
    probes, yeast = datasets.load_uniprobe(), datasets.load_yeast_ars()
    assert (len(probes.x_train), set(map(len, probes.x_test))) == (20_950, {60})
    assert probes.y_train.mean() == pytest.approx(0.5, abs=0.01)
    assert (len(yeast.sequences), sum(map(len, yeast.sites))) == (352, 196)
    assert sum(map(len, yeast.intergenic)) == 2_934_825


def test_a_derived_set_says_where_it_must_be(tmp_path, monkeypatch):
    monkeypatch.setenv("SSVMJAX_DATA", str(tmp_path))
    monkeypatch.setenv("SSVMJAX_CACHE", str(tmp_path))
    with pytest.raises(OSError, match=r"no public copy.*SSVMJAX_DATA"):
        datasets.load_yeast_ars()
