"""Kernels for any model, as features whose inner products are the kernel's values."""

from ssvmjax.kernels.feature_map import FeatureMap, nystrom
from ssvmjax.kernels.functions import polynomial, rbf
from ssvmjax.kernels.model import kernelize

__all__ = ["FeatureMap", "kernelize", "nystrom", "polynomial", "rbf"]
