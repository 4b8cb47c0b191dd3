"""Running the last release's commands beside this tree's."""

import compileall
import io
import subprocess
import zipfile
from pathlib import Path

RELEASE, _COMMIT = "0.2.0", "299acd9"
_ROOT = Path(__file__).parents[1]


def both_versions(folder: Path) -> dict[str, Path]:
    """This tree's source and the release's, by title, as `timing.command` takes them.

    Both are compiled to bytecode, as an installer would. Each side's first command still compiles its kernels.
    """
    archive = subprocess.check_output(["git", "archive", "--format=zip", _COMMIT, "src"], cwd=_ROOT)
    zipfile.ZipFile(io.BytesIO(archive)).extractall(folder / RELEASE)
    sources = {"gaitfuse": _ROOT / "src", f"release {RELEASE}": folder / RELEASE / "src"}
    for source in sources.values():
        compileall.compile_dir(source, quiet=1)
    return sources
