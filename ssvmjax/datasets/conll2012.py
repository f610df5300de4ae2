"""Where `ssvmjax.datasets`, and documents that users have pickled, find these names."""

from ssvmjax.io import Document as Document
from ssvmjax.io import read_conll2012 as read_conll2012
