"""The command ``ssvmjax``. Each task is a module with `train`, `predict` and `evaluate`.

`main` imports no JAX, so that ``--help`` answers at once. The tasks reach the solvers and the
metrics through the package's lazy root, so that ``predict`` does not wait for those.
"""
