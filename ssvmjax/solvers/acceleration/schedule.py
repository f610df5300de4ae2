"""Gap sampling (Osokin, Alayrac, Lukasewitz, Dokania and Lacoste-Julien 2016).

A pass draws n examples, with chances in proportion to their last known gaps. It draws them in
rounds, without replacement within a round, and reads the gaps anew for each.
"""

import jax
import jax.numpy as jnp

ROUNDS = 16
_REFRESH = 5  # once in this many passes every example is visited, or a stale zero would stay


def draw(gaps: jax.Array, passes: jax.Array, number: jax.Array, key: jax.Array) -> jax.Array:
    """Which examples round `number` of a pass visits. All the rounds of a pass share a `key`."""
    size, refresh = len(gaps), passes % _REFRESH == 0
    noise = jax.random.gumbel(jax.random.fold_in(key, jnp.where(refresh, ROUNDS, number)), (size,))
    # The largest of the logs plus Gumbel noise are a weighted sample without replacement.
    priority = noise + jnp.where(refresh, 0, jnp.log(gaps + jnp.finfo(gaps.dtype).tiny))
    rank = jnp.zeros(size, int).at[jnp.argsort(-priority)].set(jnp.arange(size))
    share = size // ROUNDS + (number < size % ROUNDS)
    return jnp.where(refresh, rank % ROUNDS == number, rank < share)
