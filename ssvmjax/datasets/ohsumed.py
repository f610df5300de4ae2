"""OHSUMED (Hersh et al. 1994) with the features of LETOR 3.0 (Qin, Liu, Xu and Li 2010)."""

import io

import numpy as np

from ssvmjax.datasets import download
from ssvmjax.datasets.dataset import Dataset
from ssvmjax.io import read_svmlight
from ssvmjax.utils import validation

_COPIES = (
    "JasonWyse/libfm_ranksvm/6760fa9/data/OHSUMED/OHSUMED",
    "meta-toolkit/meta/ca344dfe6a7bace9b818a6ad4f764c1ad581cf99/data/OHSUMED",
)
_CHECKSUMS = (
    "77db6790a7023ed6d9bd2b9b2fa8528e1d82aa7e896863d3ed844f635870fbe2",
    "935539d33380570cdee765e38f8c2796cb4c04d01a50e50374e8bc7d45872571",
    "1d1ff784d9fdc4cd491a0d70fdd4dfb1adada943a0eb2e3954d74187158160da",
    "49975c7319672e4fba82d00c69911b8514752bb2610077a5f432d7efc2fa5fc0",
    "526f9158b85fb9b6446f9c87e1ccc428f7e54d639800e108c091cb70706a88e6",
)
_FOLDS, _FEATURES = 5, 45


def load_ohsumed(*, fold: int = 1, seed: int = 0) -> Dataset:
    """Queries as ``(documents, 45)`` features, scaled within each query, with grades 0 to 2.

    Each query's documents are shuffled. The files list the relevant ones early, so in their order
    a ranker that has learnt nothing would score well.

    Args:
        fold: which of LETOR's splits 1 to 5 into training, validation and test queries.
        seed: seeds the shuffle, which is the same in every fold.

    Returns:
        A `Dataset` with validation queries, as in LETOR 3.0 (Qin, Liu, Xu and Li 2010).
    """
    if validation.integer("fold", fold) > _FOLDS:
        raise ValueError(f"fold must be from 1 to {_FOLDS}, not {fold}")
    seed = validation.integer("seed", seed, least=0)
    xs, ys = zip(*(_read_part((fold - 1 + i) % _FOLDS, seed) for i in range(_FOLDS)), strict=True)
    return Dataset(
        x_train=xs[0] + xs[1] + xs[2],
        y_train=ys[0] + ys[1] + ys[2],
        x_validation=xs[3],
        y_validation=ys[3],
        x_test=xs[4],
        y_test=ys[4],
        n_features=_FEATURES,
        n_labels=3,
        label_names=("not relevant", "possibly relevant", "definitely relevant"),
    )


def _read_part(number: int, seed: int) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """The queries of one fifth, which is the test file of the next fold."""
    path = f"QueryLevelNorm/Fold{(number + 1) % _FOLDS + 1}/test.txt"
    urls = tuple(f"https://raw.githubusercontent.com/{copy}/{path}" for copy in _COPIES)
    source = download.Source(f"ohsumed/S{number + 1}.txt.gz", _CHECKSUMS[number], urls, True)
    xs, ys = read_svmlight(io.BytesIO(download.read(source)), n_features=_FEATURES).by_qid()
    rng = np.random.default_rng([seed, number])
    orders = [rng.permutation(len(y)) for y in ys]
    return (
        [x.toarray()[order].astype(np.float32) for x, order in zip(xs, orders, strict=True)],
        [y[order].astype(np.int32) for y, order in zip(ys, orders, strict=True)],
    )
