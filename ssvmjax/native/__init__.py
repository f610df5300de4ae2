"""The chain and the two classifiers on a CPU, with their hottest loops in C++ behind `jax.ffi`.

Only `ssvmjax.training` and `ssvmjax.prediction` know of it. The JAX code is its reference.
"""
