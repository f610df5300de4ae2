"""Train at many values of lam and several seeds in one vmap, and choose on validation data."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from sklearn.datasets import load_digits

import ssvmjax


@functools.partial(jax.jit, static_argnames=("passes", "batch_size"))
def sweep(data: ssvmjax.Data, lams: Any, keys: Any, *, passes: int, batch_size: int) -> Any:
    """The parameters, the primal and the dual for each key and each `lam`, on two first axes."""
    solver = ssvmjax.solvers.bcfw()

    def train(key: jax.Array, lam: jax.Array) -> Any:
        def one_pass(state: Any, key: jax.Array) -> tuple[Any, None]:
            # Indices past the last example are skipped, so they fill the last batch.
            order = jax.random.permutation(key, data.size + -data.size % batch_size)
            state, _ = jax.lax.scan(
                lambda state, batch: solver.step(state, data, batch),
                state,
                order.reshape(-1, batch_size),
            )
            return solver.end_pass(state, data), None

        state, _ = jax.lax.scan(one_pass, solver.init(data, lam), jax.random.split(key, passes))
        params = solver.params(state, data)
        return params, ssvmjax.primal(params, data, lam), solver.dual(state)

    return jax.vmap(jax.vmap(train, (None, 0)), (0, None))(keys, lams)


def main() -> None:
    images, digits = load_digits(return_X_y=True)
    xs, ys = np.split(images / 16, [1000, 1400]), np.split(digits, [1000, 1400])
    model, lams = ssvmjax.models.multiclass(10, 64), np.geomspace(1, 0.003, 6)
    data, keys = ssvmjax.pack(model, xs[0], ys[0]), jax.random.split(jax.random.key(0), 2)
    params, primals, duals = sweep(data, lams, keys, passes=40, batch_size=32)

    def error(params: Any, part: int) -> jax.Array:
        predicted = jax.vmap(lambda x: model.decode(model.scores(params, x), x))(xs[part])
        return jnp.mean(predicted != ys[part])

    validation, test = jax.jit(jax.vmap(jax.vmap(lambda w: (error(w, 1), error(w, 2)))))(params)
    gaps, errors = np.max(1 - duals / primals, axis=0), np.mean(validation, axis=0)
    for lam, gap, wrong in zip(lams, gaps, errors, strict=True):
        print(f"lam {lam:<7.2g} widest gap {gap:6.2%}  validation error {wrong:.1%}")
    best = np.argmin(errors)
    print(f"validation chooses lam {lams[best]:.2g}; test error: {np.mean(test[:, best]):.1%}")


if __name__ == "__main__":
    main()
