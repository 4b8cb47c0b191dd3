"""Recognise people by their walk, from silhouettes and skeletons.

The public names are listed in `__init__.pyi`. Each loads on first use, so that importing the package is instant.
"""

import lazy_loader

from gaitfuse.openmp import limit_spinning

limit_spinning()  # before torch loads
_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    if name == "__version__":
        from importlib.metadata import version

        return version("gaitfuse")
    return _load(name)
