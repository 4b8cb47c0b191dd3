"""One recording's passes, kept in memory so that they can be looked at, enrolled, and matched again."""

from dataclasses import dataclass, replace
from pathlib import Path

from gaitfuse.api.read import Reader
from gaitfuse.data.store import is_dataset
from gaitfuse.errors import GaitfuseError, NoWalkError, warn
from gaitfuse.gallery.gallery import Gallery
from gaitfuse.gallery.results import Match
from gaitfuse.io.images import is_footage
from gaitfuse.io.layouts import MANIFEST
from gaitfuse.io.manifest import is_manifest
from gaitfuse.video.tracks import Track
from gaitfuse.walk import Walk


@dataclass(frozen=True)
class Pass:
    """One person going by once: a video's track, or one walk of masks or poses. Threads can share it."""

    number: int
    walks: list[Walk]
    track: Track | None = None

    def labelled(self, person: str, camera: str) -> list[Walk]:
        return [replace(walk, person=person, view=camera) for walk in self.walks]

    def problem(self, gallery: Gallery) -> str | None:
        """Why it cannot be enrolled or named."""
        if self.track and not self.walks:
            return self.track.reason
        problems = [gallery.problem(walk) for walk in self.walks]
        return problems[0] if all(problems) else None

    def identify(self, gallery: Gallery, camera: str) -> Match:
        return gallery.identify(self.labelled("", camera))[0]


def read_passes(path: Path, name: str, reader: Reader) -> list[Pass]:
    """The passes of a video, masks or poses, with `name` as their source. No file outside `path` is opened."""
    if is_footage(path) or (path.is_file() and not path.suffix):
        tracks = (
            replace(track, source=name, walks=[replace(walk, source=name) for walk in track.walks])
            for track in reader.front_end.tracks(path)
        )
        return [Pass(track.number, track.walks, track) for track in tracks]
    if is_manifest(path) or is_dataset(path) or (path / MANIFEST).exists():
        raise GaitfuseError(f"{name}: is a list of other files; give the recordings themselves")
    try:
        return [Pass(number, [replace(walk, source=name)]) for number, walk in enumerate(reader.walks(path), 1)]
    except NoWalkError as error:
        warn(str(error))
        return []
