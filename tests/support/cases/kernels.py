import numpy as np

from ssvmjax.kernels import FeatureMap, kernelize, polynomial
from tests.support.cases import ModelCase
from tests.support.cases.classifiers import D, dense, multiclass_case

# As many landmarks as raw features, so that the plain model's definition serves for both.
LANDMARKS = np.random.default_rng(0).normal(size=(D, D)).astype(np.float32)


def compare(rows):
    return (0.25 * rows.astype(float) @ LANDMARKS.T.astype(float) + 1) ** 2


def kernel_case(name):
    plain = multiclass_case(name, sparse=True)
    projection = np.linalg.inv(np.linalg.cholesky(compare(LANDMARKS))).T.astype(np.float32)
    phi = FeatureMap(polynomial(2, gamma=0.25), D, LANDMARKS, projection)

    def feature(x, y):
        return plain.feature(compare(dense(x)) @ projection, y)

    model = kernelize(plain.model, phi)
    return ModelCase(name, model, plain.sample, plain.outputs, feature, plain.loss)


MODELS = [kernel_case("kernel-multiclass")]
