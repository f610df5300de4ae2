"""Train a small neural network through the structured hinge, to read handwritten counting."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

import ssvmjax
from examples.counting import N_LABELS, PIXELS, Rows, make_rows

HIDDEN, BATCH, STEPS = 64, 32, 1000

Params = dict[str, jax.Array]
Scores = tuple[jax.Array, jax.Array]  # one row's unary scores, and the transitions
Loss = Callable[[jax.Array, Scores, jax.Array], jax.Array]  # of a key, the scores and the digits


def init(key: jax.Array) -> Params:
    return {
        "hidden": jax.nn.initializers.he_normal()(key, (PIXELS, HIDDEN)),
        "output": jnp.zeros((HIDDEN, N_LABELS)),
        "transitions": jnp.zeros((N_LABELS, N_LABELS)),
    }


def score(params: Params, images: jax.Array) -> Scores:
    return jax.nn.relu(images @ params["hidden"]) @ params["output"], params["transitions"]


def hinge(key: jax.Array, scores: Scores, digits: jax.Array) -> jax.Array:
    return ssvmjax.losses.chain_hinge(*scores, digits)


@functools.partial(jax.jit, static_argnames=("loss", "steps"))
def train(key: jax.Array, loss: Loss, rows: Rows, steps: int = STEPS) -> tuple[Params, jax.Array]:
    """The trained parameters, and the loss at each step."""
    optimizer = optax.adamw(optax.cosine_decay_schedule(0.01, steps), weight_decay=1.0)

    def mean_loss(params: Params, key: jax.Array, batch: jax.Array) -> jax.Array:
        def row_loss(key: jax.Array, images: jax.Array, digits: jax.Array) -> jax.Array:
            return loss(key, score(params, images), digits)

        keys = jax.random.split(key, BATCH)
        return jax.vmap(row_loss)(keys, rows.images[batch], rows.digits[batch]).mean()

    def step(carry: Any, draws: tuple[jax.Array, jax.Array]) -> tuple[Any, jax.Array]:
        params, state = carry
        value, grad = jax.value_and_grad(mean_loss)(params, *draws)
        updates, state = optimizer.update(grad, state, params)
        return (optax.apply_updates(params, updates), state), value

    init_key, batch_key, loss_key = jax.random.split(key, 3)
    batches = jax.random.randint(batch_key, (steps, BATCH), 0, len(rows.digits))
    params, draws = init(init_key), (jax.random.split(loss_key, steps), batches)
    (params, _), values = jax.lax.scan(step, (params, optimizer.init(params)), draws)
    return params, values


@jax.jit
def predict(params: Params, images: jax.Array) -> jax.Array:
    return jax.vmap(lambda row: ssvmjax.decoders.viterbi(*score(params, row)))(images)


def measure_error(params: Params, rows: Rows) -> float:
    return float(np.mean(np.asarray(predict(params, rows.images)) != rows.digits))


def main() -> None:
    training, _, test = make_rows()
    params, values = train(jax.random.key(0), hinge, training)
    print(f"hinge: {values[0]:.2f} at first, {values[-50:].mean():.2f} at the end")
    print(f"test error: {measure_error(params, test):.1%} of digits")


if __name__ == "__main__":
    main()
