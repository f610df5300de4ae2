"""Learn a chain from a stream that has no end, and so fits in no memory.

Each batch is made, used for one step of subgradient descent, and dropped. The solver's state holds
nothing for each example. The data is synthetic: a hidden Markov model with Gaussian emissions, so
the decoder that knows its parameters shows what can be reached.
"""

import argparse
import itertools
from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np

import ssvmjax

LABELS, FEATURES, LENGTH, BATCH, STAY = 8, 64, 20, 64, 0.7
MEANS = 0.25 * np.random.default_rng(0).standard_normal((LABELS, FEATURES), np.float32)
TRANSITIONS = STAY * np.eye(LABELS) + (1 - STAY) / LABELS


def batches(seed: int, size: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Features and labels, for ever. A reader of files or of a socket would do as well."""
    rng = np.random.default_rng(seed)
    while True:
        y = rng.integers(LABELS, size=(size, LENGTH))
        for t in range(1, LENGTH):
            y[:, t] = np.where(rng.random(size) < STAY, y[:, t - 1], y[:, t])
        yield MEANS[y] + rng.standard_normal((size, LENGTH, FEATURES), np.float32), y


def decode_with_truth(x: jax.Array) -> jax.Array:
    """The likeliest labels under the model that made the data."""
    unary = x @ MEANS.T - np.sum(MEANS**2, axis=1)[None] / 2
    return ssvmjax.decoders.viterbi(unary, np.log(TRANSITIONS))


def megabytes(tree: object) -> float:
    return sum(leaf.nbytes for leaf in jax.tree.leaves(tree)) / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batches", type=int, default=1024, help="when to stop reading")
    args = parser.parse_args()
    model, solver = ssvmjax.models.chain(LABELS, FEATURES), ssvmjax.solvers.subgradient()
    stream, (x_test, y_test) = batches(seed=1, size=BATCH), next(batches(seed=2, size=500))

    @jax.jit
    def learn(state, x, y):
        data = ssvmjax.Data.from_arrays(model, x, y)
        state, _ = solver.step(state, data, jnp.arange(data.size))
        return solver.end_pass(state, data)

    @jax.jit
    def test_error(state, x, y):
        params = solver.params(state, ssvmjax.Data.from_arrays(model, x, y))
        return jnp.mean(jax.vmap(lambda x: model.decode(model.scores(params, x), x))(x) != y)

    # The first batch only gives the state its shapes.
    state, read = solver.init(ssvmjax.Data.from_arrays(model, *next(stream)), lam=0.1), 0.0
    for number, batch in enumerate(itertools.islice(stream, args.batches), start=1):
        # Waiting keeps the stream from running ahead, and filling the memory with a queue.
        state, read = jax.block_until_ready(learn(state, *batch)), read + megabytes(batch)
        if number.bit_count() == 1 or number == args.batches:
            print(
                f"{number * BATCH:>10,} sequences, {read:>9,.1f} MB read, state "
                f"{megabytes(state):.4f} MB, test error {test_error(state, x_test, y_test):.1%}"
            )
    wrong = jax.jit(jax.vmap(decode_with_truth))(x_test) != y_test
    print(f"the true model's error: {wrong.mean():.1%}")


if __name__ == "__main__":
    main()
