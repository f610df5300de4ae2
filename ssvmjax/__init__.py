"""Structured support vector machines in JAX, with a duality gap to prove each result."""

import importlib

import lazy_loader

__version__ = "0.3.0"

# __init__.pyi lists the public names. Each is imported when it is first used, so that the
# command's --help and a tagger's first answer do not wait for the rest.
_import_public, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name):
    """A public name, or a module that needs an extra."""
    if name in ("plot", "sklearn"):
        return importlib.import_module(f"{__name__}.{name}")
    return _import_public(name)
