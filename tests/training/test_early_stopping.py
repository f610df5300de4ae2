"""`fit` with validation examples."""

import numpy as np
import pytest
from sklearn.metrics import accuracy_score

import ssvmjax
from tests.support.reference import flat
from tests.support.stored import MOTIFS

_RNG = np.random.default_rng(0)
XS = _RNG.normal(size=(900, 200))
YS = (XS[:, 0] + _RNG.normal(size=900) > 0) * 1
MODEL, VALIDATION = ssvmjax.models.binary(200), (XS[600:], YS[600:])
JOB = {"model": MODEL, "xs": XS[:600], "ys": YS[:600], "lam": 1e-4, "validation": VALIDATION}


def test_it_returns_the_parameters_that_scored_best():
    seen = []
    result = ssvmjax.fit(
        **JOB, score=accuracy_score, patience=3, callback=lambda _, params: seen.append(params)
    )
    scores = [np.mean(ssvmjax.predict(MODEL, w, XS[600:]) == YS[600:]) for w in seen]
    best = len(scores) - 1 - np.argmax(scores[::-1])
    assert list(result.validation_scores) == scores
    assert np.array_equal(flat(result.params), flat(seen[best]))
    assert len({flat(w).tobytes() for w in seen[np.argmax(scores) :]}) == 1 + 3
    assert result.status.startswith("Stopped early")
    assert not result.converged
    objective = ssvmjax.objective(MODEL, result.params, XS[:600], YS[:600], lam=1e-4)
    assert result.primal == pytest.approx(objective, rel=1e-5)


def test_a_checkpoint_keeps_the_scores_and_refuses_others(tmp_path):
    unbroken, job = ssvmjax.fit(**JOB), JOB | {"checkpoint": tmp_path / "run"}
    ssvmjax.fit(**job, callback=lambda record, _: record.passes == unbroken.passes - 2)
    for _ in range(2):
        result = ssvmjax.fit(**job)
        assert np.array_equal(flat(result.params), flat(unbroken.params))
        assert result.validation_scores == unbroken.validation_scores
        assert result.status == unbroken.status
    with pytest.raises(ValueError, match="Use the same validation and score"):
        ssvmjax.fit(**job, score=accuracy_score)


def test_a_latent_model_is_scored_after_each_round():
    result = ssvmjax.fit(**MOTIFS, validation=(MOTIFS["xs"], MOTIFS["ys"]), patience=1)
    errors = ssvmjax.predict(MOTIFS["model"], result.params, MOTIFS["xs"]) != MOTIFS["ys"]
    assert len(result.validation_scores) == len(result.history)
    assert max(result.validation_scores) == pytest.approx(-errors.mean())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"validation": XS}, "must be a pair"),
        ({"validation": (XS[:, :3], YS)}, "validation: .*200"),
        ({"validation": None, "score": accuracy_score}, "give validation"),
        ({"score": "accuracy"}, "must be a function"),
        ({"patience": 0}, "patience"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ssvmjax.fit(**JOB | options)
