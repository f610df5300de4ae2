"""scikit-learn estimators. They need the extra: ``pip install 'ssvmjax[sklearn]'``."""

try:
    import sklearn  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "ssvmjax.sklearn needs scikit-learn: pip install 'ssvmjax[sklearn]'", name=error.name
    ) from error

from ssvmjax.sklearn.chain import ChainSVM
from ssvmjax.sklearn.multiclass import MulticlassSVM
from ssvmjax.sklearn.structured import StructuredSVM

__all__ = ["ChainSVM", "MulticlassSVM", "StructuredSVM"]
