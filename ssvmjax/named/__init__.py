"""Features and labels by name, between a user's data and the numbered arrays of the models.

The estimators, `ssvmjax.Tagger` and the command line share this layer and its model file. What
serves a model imports neither the models nor the solvers, so that a first answer comes quickly.
"""
