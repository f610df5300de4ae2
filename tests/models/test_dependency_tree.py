"""What the contract suite does not ask of the parser: its errors, features, scores and example."""

import jax
import numpy as np
import pytest
import scipy.sparse

import ssvmjax
from ssvmjax.datasets import arc_features
from ssvmjax.io import read_conllu
from ssvmjax.metrics import attachment_scores
from ssvmjax.models import Arcs, dependency_tree
from tests.support.helpers import number

PROJECTIVE, CHAIN = dependency_tree(2, projective=True), [-1, 0, 1, 2]
FAULTS = {
    "not projective: the arcs 0 -> 2 and 3 -> 1 cross": [-1, 3, 0, 2],
    "from word 2 lead into a cycle": [-1, 0, 3, 2],
    "words 1 and 3 both hang from the root": [-1, 0, 1, 0],
    "word 3 has head 4": [-1, 0, 1, 4],
}


@pytest.mark.parametrize(
    ("message", "heads"), [*FAULTS.items(), ("must be -1 for the root", [0, 1, 2])]
)
def test_a_truth_that_is_no_tree_of_the_model_is_refused(message, heads):
    with pytest.raises(ValueError, match=f"example 1: .*{message}"):
        ssvmjax.fit(PROJECTIVE, np.ones((2, 4, 4, 2)), [CHAIN, heads])


def test_such_a_truth_has_no_hinge_when_it_is_traced():
    hinge = jax.vmap(lambda y: ssvmjax.hinge(PROJECTIVE, np.zeros((4, 4)), Arcs(None), y))
    values = jax.jit(hinge)(np.array([CHAIN, *FAULTS.values()]))
    np.testing.assert_array_equal(values, [3] + [np.nan] * len(FAULTS))


def test_a_faulty_feature_is_named_by_its_arc():
    x = np.ones((4, 4, 2))
    x[2, 3, 1] = np.nan
    for given in (x, scipy.sparse.csr_array(x.reshape(16, 2))):
        with pytest.raises(ValueError, match=r"example 0: feature 1 of the arc \(2, 3\) is NaN"):
            ssvmjax.fit(PROJECTIVE, [given], [CHAIN])


def test_arcs_share_the_features_of_what_they_have_in_common():
    def columns(words, tags):
        return set(arc_features(words.split(), tags.split())[[1 * 5 + 4]].indices.tolist())

    plain = columns("saw the old dog", "V D A N")
    assert len(plain) == 15 + 2  # the templates, and the kinds of tag under the arc
    assert columns("Saw a big DOG", "V D A N") == plain
    assert len(columns("saw the old cat", "V D A N") - plain) == 3
    assert len(columns("saw old old dog", "V A A N")) == 15 + 1
    # Trained weights rely on the hash.
    assert sum(plain) == 5724231


def test_attachment_scores_by_hand():
    true, predicted = [[-1, 2, 0, 2, -1], [0, 1]], [[-1, 2, 0, 1, 3], [0, 1]]
    relations = {
        "true_relations": [["subj", "root", "punct"], ["root", "obj"]],
        "predicted_relations": [["obj", "root", "punct"], ["root", "obj"]],
    }
    assert vars(attachment_scores(true, predicted, **relations)) == {
        "uas": 4 / 5,
        "las": 3 / 5,
        "exact_match": 1 / 2,
        "support": 5,
    }
    words = attachment_scores(true, predicted, scored=[[1, 1, 0], [1, 1]], **relations)
    assert (words.uas, words.las, words.exact_match) == (1, 3 / 4, 1)
    with pytest.raises(ValueError, match="example 1: the true heads have shape"):
        attachment_scores(true, [predicted[0], [0]])


def test_the_example_beats_its_baseline_and_writes_its_trees(run_script, real_data, tmp_path):
    files = [real_data("ud_english_ewt") / f"en_ewt-ud-{s}.conllu.gz" for s in ("dev", "test")]
    text = run_script("examples.dependency_parser", *files, "--quick", "--output", tmp_path / "a")
    uas = number(r"parser +test UAS: ([\d.]+)%", text)
    assert uas > 70 > number(r"next word test UAS: ([\d.]+)%", text)
    true = [words for words in read_conllu(files[1]) if 5 <= len(words) <= 7]
    pairs = zip(true, read_conllu(tmp_path / "a"), strict=False)
    is_right = [a.head == b.head for pair in pairs for a, b in zip(*pair, strict=True)]
    assert 100 * np.mean(is_right) == pytest.approx(uas, abs=0.01)
