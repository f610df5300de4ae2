"""Training for `Tagger` and the command line, which ends in what a model file holds."""

from collections.abc import Callable, Iterable
from typing import Any, Literal

import jax
import numpy as np
from numpy.typing import ArrayLike

import ssvmjax
from ssvmjax.core.model import Model, Params
from ssvmjax.named.chain_problem import pose_chain
from ssvmjax.named.encoder import Encoder, learn_encoder
from ssvmjax.named.labels import ClassWeight, SchemeChoice, list_labels
from ssvmjax.named.model_file import NamedModel, describe

Lam = float | Literal["auto"]
Score = Callable[[Any, Any], float]

_RECORDED = ("lam", "l1", "surrogate", "tol", "max_passes", "seed")


def train(
    model: Model,
    xs: Any,
    ys: Any,
    *,
    lam: Lam,
    validation: tuple[Any, Any] | None,
    score: Score,
    **options: Any,
) -> tuple[Params, dict[str, Any]]:
    """The parameters from `fit`, or from `tune` if `lam` is ``"auto"``, and their certificate."""
    search = {}
    if lam == "auto":
        tuning = ssvmjax.tune(model, xs, ys, validation=validation, score=score, **options)
        result = tuning.result
        search = {"lams": list(map(float, tuning.lams)), "scores": list(map(float, tuning.scores))}
    else:
        result = ssvmjax.fit(model, xs, ys, lam=lam, **options)
    if result.interrupted:
        raise KeyboardInterrupt  # an unfinished model must not take an earlier file's place
    fields = ("lam", "primal", "gap", "converged", "passes", "status")
    certificate = {field: getattr(result, field) for field in fields} | search
    return jax.tree.map(np.asarray, result.params), certificate


def train_chain(
    sentences: Iterable[Any],
    labels: Iterable[Iterable[Any]],
    *,
    validation: tuple[Iterable[Any], Iterable[Iterable[Any]]] | None,
    sample_weight: ArrayLike | None = None,
    templates: str | None,
    min_freq: int,
    scheme: SchemeChoice,
    class_weight: ClassWeight,
    bias: bool,
    **options: Any,
) -> NamedModel:
    """`Tagger.train`. Sentences are read once, and before their labels."""
    settings = {"templates": templates, "min_freq": min_freq, "class_weight": class_weight}
    settings |= {"bias": bias, "boundary": bias}
    settings |= {name: options[name] for name in _RECORDED if name in options}
    encoder, xs = _learn_matrices(sentences, templates, min_freq)
    problem = pose_chain(
        xs,
        list_labels(labels, partial=True),
        sample_weight,
        scheme=scheme,
        class_weight=class_weight,
        surrogate=options.get("surrogate", "hinge"),
        bias=bias,
        boundary=bias,
    )
    params, certificate = train(
        problem.model,
        problem.xs,
        problem.ys,
        validation=validation and _encode_validation(encoder, *validation),
        score=problem.score,
        sample_weight=problem.weights / problem.weights.mean(),
        **options,
    )
    return NamedModel(
        description=describe(problem.chain, params),
        params=params,
        labels=problem.labels,
        encoder=encoder,
        settings=settings | {"scheme": problem.scheme},
        certificate=certificate,
    )


def _learn_matrices(
    sentences: Iterable[Any], templates: str | None, min_freq: int
) -> tuple[Encoder, list[Any]]:
    """Apart from the training, so that the joined matrix is freed before that starts."""
    encoder, encoded = learn_encoder(sentences, templates=templates, min_freq=min_freq)
    return encoder, encoded.split()


def _encode_validation(
    encoder: Encoder, sentences: Iterable[Any], labels: Iterable[Iterable[Any]]
) -> tuple[list[Any], list[list[Any]]]:
    """The labels stay names, since training may not have seen them all."""
    try:
        xs, ys = encoder.encode(sentences).split(), list_labels(labels, partial=True)
        if [x.shape[0] for x in xs] != [len(y) for y in ys]:
            raise ValueError("the sentences and their labels differ in number or in length")
    except (TypeError, ValueError) as error:
        raise ValueError(f"validation: {error}") from error
    return [x for x in xs if x.shape[0]], [y for y in ys if y]
