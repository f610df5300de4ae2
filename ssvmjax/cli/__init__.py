"""The command ``ssvmjax``: its options, its files and its messages.

Each task is a module with `train`, `predict` and `evaluate`, which turn lines into the inputs of
`ssvmjax.named` and its answers into lines. They reach the solvers and the metrics through the
package's lazy root, so that ``predict`` does not wait for those.
"""
