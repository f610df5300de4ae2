"""Learn a scale for each feature, by the gradient of the validation loss through `solve`.

Scaling a feature by `s` gives its weights the regulariser ``lam / s^2``, so this tunes one `lam`
for each feature. The baseline is the best shared `lam`. By default the data is synthetic: 8 of its
60 features say something about the class.
"""

import argparse

import jax
import jax.numpy as jnp
import numpy as np
import optax
from sklearn.datasets import make_classification

import ssvmjax

LAMS = np.geomspace(1, 1e-4, 13)


def load(files: list[str] | None) -> list[tuple[np.ndarray, np.ndarray]]:
    """Features and classes for training, validation, stopping and test."""
    if files is None:
        options = {"n_informative": 8, "n_redundant": 0, "n_clusters_per_class": 1}
        x, y = make_classification(6000, 60, n_classes=4, random_state=0, **options)
        ends = [200, 600, 1000]
    else:
        first = ssvmjax.io.read_svmlight(files[0])
        last = ssvmjax.io.read_svmlight(files[1], like=first)
        x = np.vstack([first.x.toarray(), last.x.toarray()])
        y = np.unique(np.append(first.y, last.y), return_inverse=True)[1]
        ends = [len(first.y) // 2, len(first.y) * 5 // 6, len(first.y)]
    return list(zip(np.split(x.astype(np.float32), ends), np.split(y, ends), strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", nargs=2, metavar=("TRAIN", "TEST"), help="in SVMlight format")
    parser.add_argument("--steps", type=int, default=20, help="how many steps of Adam to take")
    args = parser.parse_args()
    training, validation, stopping, test = parts = load(args.files)
    n_classes = 1 + max(y.max() for _, y in parts)
    model = ssvmjax.models.multiclass(n_classes, n_features=training[0].shape[1])

    def measure(params, scales, x, y):
        """The log loss and the error."""
        scores = jax.vmap(model.scores, (None, 0))(params, scales * x)
        loss = optax.softmax_cross_entropy_with_integer_labels(scores, y).mean()
        return loss, jnp.mean(scores.argmax(axis=1) != y)

    def validation_loss(log_scales, lam):
        scales, (x, y) = jnp.exp(log_scales)[None], training
        data = ssvmjax.Data.from_arrays(model, scales * x, y, surrogate="crf")
        params = ssvmjax.solve(data, lam, tol=1e-4).params
        others = measure(params, scales, *stopping)[0], measure(params, scales, *test)
        return measure(params, scales, *validation)[0], others

    evaluate = jax.jit(jax.value_and_grad(validation_loss, has_aux=True))
    log_scales, shared = jnp.zeros(model.n_features), []
    for lam in LAMS:  # the baseline chooses on all the data that the scales will see
        (loss, (stopping_loss, on_test)), _ = evaluate(log_scales, lam)
        total = len(validation[1]) * loss + len(stopping[1]) * stopping_loss
        shared.append((total, lam, on_test))
    _, lam, (loss, error) = min(shared)
    print(f"shared lam {lam:.2g}: test loss {loss:.3f}, test error {error:.1%}")

    # So many scales can overfit the validation data, so other data says when to stop.
    optimizer, learned = optax.adam(0.1), []
    state = optimizer.init(log_scales)
    for step in range(args.steps + 1):
        (_, (stopping_loss, on_test)), gradient = evaluate(log_scales, lam)
        learned.append((stopping_loss, step, on_test))
        updates, state = optimizer.update(gradient, state)
        log_scales = optax.apply_updates(log_scales, updates)
    _, step, (loss, error) = min(learned)
    print(f"scales after {step} steps: test loss {loss:.3f}, test error {error:.1%}")


if __name__ == "__main__":
    main()
