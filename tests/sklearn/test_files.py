"""The estimators' `save` and `load`."""

import jax.numpy as jnp
import numpy as np
import pytest
from jax.tree_util import register_static
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from ssvmjax import Tagger, kernels, models, solvers
from ssvmjax.sklearn import ChainSVM, MulticlassSVM, StructuredSVM
from tests.support import stored

FORMAT_5 = stored.FOLDER / "format_5"
XOR = np.array([[1.0, 1], [-1, -1], [1, -1], [-1, 1]]), [0, 0, 1, 1]


def reload(estimator, folder, **options):
    estimator.save(folder / "model")
    return type(estimator).load(folder / "model", **options)


@pytest.mark.parametrize(
    ("estimator", "xs", "ys"),
    [
        (ChainSVM(lam=0.1, class_weight={"B": 2.0}), stored.DICTS, stored.TAGS),
        (ChainSVM(lam=0.1, solver=solvers.lbfgs(), surrogate="crf"), stored.XS, stored.LEARNABLE),
        (MulticlassSVM(lam=0.1), stored.TABLE, np.array(["a", "bc", "é"])[stored.CLASSES]),
        (StructuredSVM(models.multiclass(3, 5), lam=0.1), stored.TABLE, stored.CLASSES),
    ],
    ids=["dicts", "matrices", "multiclass", "structured"],
)
def test_an_estimator_comes_back_whole(estimator, xs, ys, tmp_path):
    with pytest.raises(NotFittedError):
        estimator.save(tmp_path / "model")
    fitted = clone(estimator).fit(xs, ys)
    loaded = reload(fitted, tmp_path)
    assert (loaded.get_params(), loaded.model_) == (fitted.get_params(), fitted.model_)
    assert vars(loaded).keys() == vars(fitted).keys()
    np.testing.assert_equal(loaded.params_, fitted.params_)
    np.testing.assert_equal(loaded.predict(xs), fitted.predict(xs))
    assert (loaded.gap_, loaded.lam_) == (fitted.gap_, 0.1)


def test_a_kernel_of_ones_own_is_asked_for(tmp_path):
    def kernel(a, b):
        return jnp.square(a @ b.T)

    phi = kernels.nystrom(XOR[0], kernel)
    svm = StructuredSVM(kernels.kernelize(models.binary(phi.n_features), phi)).fit(*XOR)
    with pytest.raises(ValueError, match="your own kernel"):
        reload(svm, tmp_path)
    assert reload(svm, tmp_path, kernel=kernel).predict(2 * XOR[0]).tolist() == XOR[1]


def test_what_a_file_cannot_hold_is_asked_for(tmp_path):
    svm = StructuredSVM(models.binary(2), random_state=np.random.RandomState(0)).fit(*XOR)
    with pytest.warns(UserWarning, match="could not keep random_state"):
        reload(svm, tmp_path)
    svm.model_ = own = register_static(type("Own", (type(svm.model_),), {}))(**vars(svm.model_))
    with pytest.raises(ValueError, match="pass your model"):
        reload(svm, tmp_path, random_state=0)
    assert reload(svm, tmp_path, random_state=0, model=own).model_ is own
    with pytest.raises(ValueError, match="holds a StructuredSVM, not a ChainSVM"):
        ChainSVM.load(tmp_path / "model")


def test_released_files_open():
    chain = ChainSVM.load(FORMAT_5 / "chain.model")
    assert (chain.solver, chain.class_weight) == (solvers.bcfw(), {"B": 2.0})
    assert chain.predict(stored.DICTS) == stored.TAGS
    assert list(map(Tagger.load(FORMAT_5 / "chain.model").tag, stored.DICTS)) == stored.TAGS
    svm = MulticlassSVM.load(FORMAT_5 / "multiclass.model")
    assert svm.predict(np.eye(3)).tolist() == ["a", "bc", "é"]
    assert svm.tuning_.lam == svm.lam_
    assert StructuredSVM.load(FORMAT_5 / "kernel.model").predict(XOR[0]).tolist() == XOR[1]
