"""The frozen encoder and the neural scorer. They download all-MiniLM-L6-v2 from Hugging Face."""

import numpy as np
import pytest

from paper_repro import encoder, pair_network
from paper_repro.neural_coreference import QUICK_ENCODER
from ssvmjax.datasets import Document
from tests.support.helpers import cell


def test_the_encoder_gives_the_published_similarities():
    """They are in the quick start of sentence-transformers, which averages all word pieces."""
    bert, vectors = encoder.Encoder(QUICK_ENCODER), []
    for text in (
        "The weather is lovely today.",
        "It's so sunny outside!",
        "He drove to the stadium.",
    ):
        mean = bert.read_window(bert.tokenizer.encode(text).ids[1:-1], depth=1).mean(axis=0)
        vectors.append(mean / np.linalg.norm(mean))
    similarities = np.inner(vectors, vectors)[np.triu_indices(3, 1)]
    np.testing.assert_allclose(similarities, [0.6660, 0.1046, 0.1411], atol=1e-4)


def test_mentions_get_their_own_words_and_are_cached(tmp_path, monkeypatch):
    sentences = [["Rain", "fell", "unremittingly", "."]] * 60 + [["A", "dog", "saw", "a", "dog"]]
    document = Document(sentences=sentences, mentions=[(0, 0, 1), (60, 0, 2), (60, 4, 5)])
    (first,) = encoder.embed_mentions(QUICK_ENCODER, [document], 0.5, tmp_path)
    rain, dog, again = first[:, 1].astype(float)
    assert np.corrcoef(dog, again)[0, 1] > 0.7 > np.corrcoef(dog, rain)[0, 1]
    assert first[1, 2] == pytest.approx(first[1, :2].mean(axis=0), abs=0.01)

    monkeypatch.setattr(encoder, "Encoder", lambda name: pytest.fail("it was loaded again"))
    (second,) = encoder.embed_mentions(QUICK_ENCODER, [document], 0.5, tmp_path)
    assert np.array_equal(first, second)


def test_only_a_mentions_best_antecedent_can_lead(monkeypatch):
    scores = np.array([[9, -1, 3, 2], [9, 9, 1, 2.5], [9, 9, 9, -4], [9, 9, 9, 9]])
    monkeypatch.setattr(pair_network, "score_pairs", lambda *_: scores)
    leads = np.asarray(pair_network.score_leads(None, None))
    assert leads[np.triu_indices(4, 1)].tolist() == [-1, 2, -0.5, -2, 0.5, -6.5]


def test_neural_coreference_script(run_experiment, real_data):
    real_data("litbank/tsv.tar.gz")
    text = run_experiment("neural_coreference")
    assert cell(text, "latent hinge", "mean F1") > 65
    assert cell(text, "pairwise classifier", "mean F1") > 65
