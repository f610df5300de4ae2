"""`Tagger`: a chain over named features, to train, to keep in a file and to serve."""

import os
from collections.abc import Iterable
from typing import Any, Literal, Self

from ssvmjax.named.chain import NamedChain
from ssvmjax.named.feature_dicts import Tokens
from ssvmjax.named.labels import ClassWeight, SchemeChoice
from ssvmjax.named.trained import TrainedModel, with_settings


class Tagger(NamedChain):
    """Labels for the tokens of a sentence, from a linear chain over named features.

    Get one from `Tagger.train` or `Tagger.load`. Loading and tagging import no JAX, and it is safe
    to call from many threads.

    ``score(y) = sum_t weights[y_t] . x_t + sum_t transitions[y_(t-1), y_t]``, as in
    `ssvmjax.models.chain` (Altun, Tsochantaridis and Hofmann 2003).

    >>> import ssvmjax
    >>> tagger = ssvmjax.Tagger.train([[{"word": "the"}, {"word": "cat"}]], ["DN"], lam=0.1)
    >>> tagger.tag([{"word": "the"}, {"word": "dog"}])
    ['D', 'N']
    """

    def __init__(self, _trained: TrainedModel) -> None:
        super().__init__(_trained._chain, _trained.temperature)
        self._trained = _trained

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._trained,)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Open a file from `save`, from ``ChainSVM.save`` or from ``ssvmjax train tag``.

        Nothing in it is imported or run.

        Raises:
            ValueError: the file is damaged, needs a newer ssvmjax, or holds no tagger.
        """
        trained = TrainedModel.load(path)
        if trained.task != "tag":
            raise ValueError(f"{path} holds no tagger: its model is not a chain with named labels")
        return cls(trained)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the weights, labels, vocabulary and templates to one file, with no pickle.

        Features whose weights are all zero are left out. An earlier file is replaced only once the
        new one is whole.
        """
        self._trained.save(path)

    @classmethod
    def train(
        cls,
        sentences: Iterable[Tokens],
        labels: Iterable[Iterable[Any]],
        *,
        templates: str | None = None,
        lam: float | Literal["auto"] = "auto",
        validation: tuple[Any, Any] | None = None,
        min_freq: int = 1,
        scheme: SchemeChoice = "auto",
        class_weight: ClassWeight = None,
        bias: bool = True,
        tol: float | None = 0.01,
        calibrate: bool = True,
        **options: Any,
    ) -> Self:
        """Minimise ``lam/2 |w|^2 + mean_i hinge_i(w)`` over the sentences.

        Args:
            sentences: each as `tag` takes it. They are read once, so a generator will do.
            labels: those of each sentence. Where a label is not known, put a `set` of the
                possible ones, which is empty if any is.
            templates: the text of a CRF++ template file, or ``"auto"`` for the built-in
                templates; None if the tokens are feature dicts.
            lam: the regularisation strength. ``"auto"`` chooses it with `ssvmjax.tune`, by chunk
                F1 if the labels are chunk tags, and else by accuracy.
            validation: ``(sentences, labels)`` to choose `lam` and to calibrate on; by default
                some of those above.
            min_freq: keep the features that occur at least this often.
            scheme: allow only the tags that are well formed in this scheme, such as ``"IOB2"``.
                ``"auto"`` takes one that the training tags obey, if there is one.
            class_weight: the cost of an error at each true label, as a dict or ``"balanced"``.
            bias: learn a score for each label, and for the first and the last label.
            tol: the relative duality gap at which to stop.
            calibrate: fit the temperature of `marginals` and `n_best` on held-out sentences. With
                a given `lam` and no `validation`, that takes a further, loose fit.
            **options: any others of `ssvmjax.fit`, such as `l1` or ``surrogate="crf"``.
        """
        from ssvmjax.named import chain_training, tables  # late, as serving needs no JAX

        encoder, encoded = tables.learn_encoder(sentences, templates=templates, min_freq=min_freq)
        xs = encoded.split()
        del encoded
        options |= {"scheme": scheme, "class_weight": class_weight, "bias": bias}
        trained = chain_training.train_chain(
            encoder, xs, labels, validation, lam=lam, tol=tol, calibrate=calibrate, **options
        )
        return cls(with_settings(trained, templates=templates, min_freq=min_freq))
