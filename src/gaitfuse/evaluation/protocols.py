"""The protocols, as data. Patterns are regular expressions that must match a walk's whole condition."""

from dataclasses import dataclass
from typing import Literal

from gaitfuse.walk import DISTRACTOR


@dataclass(frozen=True)
class Search:
    """One row of a protocol's table: which walks are looked for among which."""

    name: str
    probes: str = ".*"
    gallery: str = ".*"
    views: Literal["pooled", "same", "different"] = "pooled"
    """Pooled searches one gallery, and leaves out a probe whose person is not in it. The others search each view's
    gallery alone, count such a probe as a miss, and give every pair of views the same weight."""
    optional: bool = False
    """Shown only where the data has distractors."""


@dataclass(frozen=True)
class Protocol:
    summary: str
    searches: tuple[Search, ...]
    roles: Literal["by condition", "listed", "listed or all"] = "by condition"
    """Where the probes come from. With "listed or all" and no list, each walk is a probe against all the others."""
    view: str = ".*"
    """The start of a view's name that identifies its camera."""
    hide_own_camera: bool = False
    """A probe does not see its own person from its own camera."""
    mean: bool = False
    """The headline is the mean of the rows."""


_CAMERA = "[^_]*"
_CCPG = {
    "CL": ("U0_D0|U0_D0_BG", "U1_D1|U2_D2|U3_D3"),
    "UP": ("U3_D3", "U0_D3"),
    "DN": ("U1_D0", "U1_D1"),
    "BG": ("U0_D0_BG", "U0_D0"),
}
_CASIA_B = {"NM": "nm-0[56]", "BG": "bg-0[12]", "CL": "cl-0[12]"}
_SUSTECH1K = {
    "Normal": "01-nm",
    "Bag": "bg",
    "Clothing": "cl",
    "Carrying": "cr",
    "Umbrella": "ub",
    "Uniform": "uf",
    "Occlusion": "oc",
    "Night": "nt",
    "Overall": "0[1-4]",
}

PROTOCOLS = {
    "retrieval": Protocol("each probe searches one gallery", (Search("all"),), "listed or all"),
    "cross-view": Protocol(
        "each probe searches each view's gallery; the mean over pairs of views",
        (Search("same-view", views="same"), Search("cross-view", views="different")),
        "listed or all",
    ),
    "ccpg": Protocol(
        "CCPG's gait protocol: the mean over pairs of different cameras",
        tuple(Search(name, *outfits, views="different") for name, outfits in _CCPG.items()),
        view=_CAMERA,
        mean=True,
    ),
    "ccpg-reid": Protocol(
        "CCPG's re-identification protocol: one gallery, less the probe's own person and camera",
        tuple(Search(name, *outfits) for name, outfits in _CCPG.items()),
        view=_CAMERA,
        hide_own_camera=True,
        mean=True,
    ),
    "gait3d": Protocol("Gait3D's listed probes search all other test walks", (Search("all"),), "listed"),
    "grew": Protocol(
        "GREW's probes search one gallery",
        (Search("all", gallery=f"(?!{DISTRACTOR}$).*"), Search("with distractors", optional=True)),
        "listed",
    ),
    "sustech1k": Protocol(
        "SUSTech1K: the mean over pairs of different views",
        tuple(Search(name, f".*{tag}.*", ".*00-nm.*", "different") for name, tag in _SUSTECH1K.items()),
    ),
    "casia-b": Protocol(
        "CASIA-B: the mean over pairs of different views",
        tuple(Search(name, probes, "nm-0[1-4]", "different") for name, probes in _CASIA_B.items()),
        mean=True,
    ),
    "oumvlp": Protocol("OU-MVLP: the mean over pairs of different views", (Search("NM", "00", "01", "different"),)),
}
