"""Features and labels by name, between a user's data and the numbered arrays of the models.

`ssvmjax.TrainedModel`, `ssvmjax.Tagger`, the estimators and the command share this layer. What
serves a tagger, a classifier or a ranker imports only NumPy, so that a first answer comes quickly.
"""

from ssvmjax.storage.migrations import alias_named_model

alias_named_model()
