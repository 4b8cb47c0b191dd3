"""A camera together with a kind of walk."""

from typing import NamedTuple


class Domain(NamedTuple):
    """How a walk was recorded. Walks of one domain lie near one another, whoever they show."""

    camera: str
    """Its `name_key`, or empty where it has no name."""
    kind: str
    """As `Walk.kind`."""
