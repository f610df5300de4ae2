"""Training for `Tagger` and the command line, which ends in what a model file holds."""

import dataclasses
from collections.abc import Iterable
from typing import Any, Literal

import jax
import numpy as np
from numpy.typing import ArrayLike

from ssvmjax.core.model import Model
from ssvmjax.named.chain_problem import pose_chain
from ssvmjax.named.encoder import Encoder, learn_encoder
from ssvmjax.named.labels import ClassWeight, SchemeChoice, list_labels
from ssvmjax.named.model_file import NamedModel, describe
from ssvmjax.training.fit import fit
from ssvmjax.training.held_out import Score
from ssvmjax.training.tuning import Tuning, tune

Lam = float | Literal["auto"] | None

_RECORDED = ("l1", "surrogate", "tol", "max_passes", "seed")


def train(
    model: Model,
    xs: Any,
    ys: Any,
    *,
    lam: Lam,
    validation: tuple[Any, Any] | None,
    score: Score,
    **options: Any,
) -> NamedModel:
    """The result of `fit`, or of `tune` if `lam` is ``"auto"``, with no names yet."""
    search = {}
    if lam == "auto":
        tuning = tune(model, xs, ys, validation=validation, score=score, **options)
        result = tuning.result
        search = describe_search(tuning)
    else:
        result = fit(model, xs, ys, lam=lam, **options)
    if result.interrupted:
        raise KeyboardInterrupt  # an unfinished model must not take an earlier file's place
    fields = ("lam", "primal", "gap", "converged", "passes", "status")
    params = jax.tree.map(np.asarray, result.params)
    return NamedModel(
        **describe(model, params),
        settings={"lam": lam} | {name: options[name] for name in _RECORDED if name in options},
        certificate={field: getattr(result, field) for field in fields} | search,
    )


def describe_search(tuning: Tuning) -> dict[str, Any]:
    """What a certificate says of how `lam` was chosen."""
    return {"lams": list(tuning.lams), "scores": list(tuning.scores), "choice": tuning.status}


def train_chain(
    encoder: Encoder,
    xs: list[Any],
    ys: list[list[Any]],
    *,
    validation: tuple[list[Any], list[list[Any]]] | None,
    scheme: SchemeChoice,
    class_weight: ClassWeight,
    bias: bool,
    sample_weight: ArrayLike | None = None,
    **options: Any,
) -> NamedModel:
    """`Tagger.train`, for sentences that are encoded."""
    problem = pose_chain(
        xs,
        ys,
        sample_weight,
        scheme=scheme,
        class_weight=class_weight,
        surrogate=options.get("surrogate", "hinge"),
        bias=bias,
        boundary=bias,
    )
    named = train(
        problem.model,
        problem.xs,
        problem.ys,
        validation=validation,
        score=problem.score,
        sample_weight=problem.weights / problem.weights.mean(),
        **options,
    )
    settings = {"scheme": problem.scheme, "class_weight": class_weight}
    return dataclasses.replace(
        named,
        **describe(problem.chain, named.params),
        labels=problem.labels,
        encoder=encoder,
        settings={**named.settings, **settings, "bias": bias, "boundary": bias},
    )


def train_tagger(
    sentences: Iterable[Any],
    labels: Iterable[Iterable[Any]],
    validation: tuple[Any, Any] | None,
    templates: str | None,
    min_freq: int,
    **options: Any,
) -> NamedModel:
    """`Tagger.train`."""
    encoder, encoded = learn_encoder(sentences, templates=templates, min_freq=min_freq)
    xs, ys = encoded.split(), list_labels(labels, partial=True)
    del encoded
    validation = validation and encode_validation(encoder, *validation)
    named = train_chain(encoder, xs, ys, validation=validation, **options)
    return named.with_settings(templates=templates, min_freq=min_freq)


def encode_validation(
    encoder: Encoder | None, sentences: Iterable[Any], labels: Iterable[Iterable[Any]]
) -> tuple[list[Any], list[list[Any]]]:
    """Matrices, and labels that stay names, since training may not have seen them all."""
    try:
        xs = list(sentences) if encoder is None else encoder.encode(sentences).split()
        ys = list_labels(labels, partial=True)
        if [np.shape(x)[:1] for x in xs] != [(len(y),) for y in ys]:
            raise ValueError("the sentences and their labels differ in number or in length")
    except (TypeError, ValueError) as error:
        raise ValueError(f"validation: {error}") from error
    return [x for x, y in zip(xs, ys, strict=True) if y], [y for y in ys if y]
