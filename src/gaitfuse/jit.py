"""Numba's `njit` as this package needs it: without the GIL, and with a disk cache that cannot go stale."""

import hashlib
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from numba import njit
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

_PACKAGE = Path(__file__).parent
_IMPORT = re.compile(r"^from gaitfuse\.([\w.]+) import", re.MULTILINE)


class _QuickCache(FunctionCache):
    """Numba's own first loads its whole compiler, and SciPy, which takes half a second. Cached code needs neither."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


def jit(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Compile on first use. Where no folder is writable, each process compiles for itself."""

    def decorate(function: Callable[..., Any]) -> Any:
        # Numba checks only the function's own file for edits, and names its cache after the function.
        function.__qualname__ += f"_{_imports_digest(function.__module__)}"
        compiled = njit(function, nogil=True, **options)
        with suppress(RuntimeError):
            compiled._cache = _QuickCache(function)
        return compiled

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
