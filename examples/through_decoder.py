"""Train the neural tagger through Viterbi, with optax's perturbed and Fenchel-Young losses.

A decoder's answer is constant in the scores until it jumps, so its gradient is zero. Its mean under
noise is smooth (Berthet et al. 2020). These losses need only the decoder, so they suit any
structure, with or without marginals.
"""

import argparse

import jax
import jax.numpy as jnp
import optax
from jax.flatten_util import ravel_pytree

import ssvmjax
from examples.counting import N_LABELS, make_rows
from examples.neural_tagger import STEPS, Scores, measure_error, train

SAMPLES, SIGMA = 8, 0.3


def perturbed(key: jax.Array, scores: Scores, digits: jax.Array) -> jax.Array:
    """The mean number of wrong digits under noise. Any other measure of error would do."""

    def count_errors(scores: Scores) -> jax.Array:
        return jnp.sum(ssvmjax.decoders.viterbi(*scores) != digits, dtype=float)

    noise = optax.perturbations.Normal()
    return optax.perturbations.make_perturbed_fun(count_errors, SAMPLES, SIGMA, noise)(key, scores)


def count_parts(path: jax.Array) -> jax.Array:
    """How often a path uses each score, as one vector."""
    labels = jax.nn.one_hot(path, N_LABELS)
    return ravel_pytree((labels, labels[:-1].T @ labels[1:]))[0]


def fenchel_young(key: jax.Array, scores: Scores, digits: jax.Array) -> jax.Array:
    """The mean best score under noise, less the true one. It is convex in the scores."""
    vector, unravel = ravel_pytree(scores)  # optax wants one vector

    def best_score(vector: jax.Array) -> jax.Array:
        return vector @ count_parts(ssvmjax.decoders.viterbi(*unravel(vector)))

    # The gradient of a maximum is the best path's parts. Their mean varies much less than the
    # estimate that `make_perturbed_fun` would make from the values alone.
    def smooth_max(vector: jax.Array) -> jax.Array:
        noise = SIGMA * jax.random.normal(key, (SAMPLES, len(vector)))
        return jax.vmap(best_score)(vector[None, :] + noise).mean()

    return optax.losses.make_fenchel_young_loss(smooth_max)(vector, count_parts(digits))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=STEPS, help="how many batches to learn from")
    steps = parser.parse_args().steps
    training, validation, test = make_rows()
    for name, loss in {"perturbed": perturbed, "Fenchel-Young": fenchel_young}.items():
        params, _ = train(jax.random.key(0), loss, training, steps)
        errors = measure_error(params, validation), measure_error(params, test)
        print(f"{name}: {errors[0]:.1%} of digits wrong on validation, {errors[1]:.1%} on test")


if __name__ == "__main__":
    main()
