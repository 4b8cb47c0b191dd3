"""Numba's `njit` as this package needs it: without the GIL, and with a disk cache that cannot go stale."""

import hashlib
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from numba import njit

_PACKAGE = Path(__file__).parent
_IMPORT = re.compile(r"^from gaitfuse\.([\w.]+) import", re.MULTILINE)


def jit(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Compile on first use. Where no folder is writable, each process compiles for itself."""

    def decorate(function: Callable[..., Any]) -> Any:
        # Numba checks only the function's own file for edits, and names its cache after the function.
        function.__qualname__ += f"_{_imports_digest(function.__module__)}"
        try:
            return njit(function, cache=True, nogil=True, **options)
        except RuntimeError:
            return njit(function, nogil=True, **options)

    return decorate


@cache
def _imports_digest(module: str) -> str:
    """Of a module's source, and of every module of ours that it imports, directly or not."""
    sources: dict[str, str] = {}
    pending = [module.removeprefix("gaitfuse.")]
    while pending:
        path = _PACKAGE.joinpath(*(name := pending.pop()).split(".")).with_suffix(".py")
        if name not in sources and path.is_file():
            sources[name] = path.read_text("utf-8")
            pending += _IMPORT.findall(sources[name])
    return hashlib.sha256("".join(sources[name] for name in sorted(sources)).encode()).hexdigest()[:8]
