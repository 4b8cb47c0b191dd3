"""Recognise people by their walk, from silhouettes and skeletons."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gaitfuse.api.evaluate import evaluate as evaluate
    from gaitfuse.api.read import read_walks as read_walks
    from gaitfuse.data.store import Dataset as Dataset
    from gaitfuse.errors import GaitfuseError as GaitfuseError
    from gaitfuse.features.alignment import align_silhouettes as align_silhouettes
    from gaitfuse.features.maps import skeleton_maps as skeleton_maps
    from gaitfuse.gallery.gallery import Gallery as Gallery
    from gaitfuse.gallery.gallery import Match as Match
    from gaitfuse.inference.recognizer import Recognizer as Recognizer
    from gaitfuse.metrics.distance import distances as distances
    from gaitfuse.metrics.scoring import score as score
    from gaitfuse.models.config import list_models as list_models
    from gaitfuse.models.registry import create_model as create_model
    from gaitfuse.training.loop import train as train
    from gaitfuse.video.front_end import FrontEnd as FrontEnd
    from gaitfuse.walk import Walk as Walk

# Names load on first use, so that importing the package does not wait for torch.
_HOMES = {
    "Dataset": "data.store",
    "GaitfuseError": "errors",
    "FrontEnd": "video.front_end",
    "Gallery": "gallery.gallery",
    "Match": "gallery.gallery",
    "Recognizer": "inference.recognizer",
    "Walk": "walk",
    "align_silhouettes": "features.alignment",
    "create_model": "models.registry",
    "distances": "metrics.distance",
    "evaluate": "api.evaluate",
    "list_models": "models.config",
    "read_walks": "api.read",
    "score": "metrics.scoring",
    "skeleton_maps": "features.maps",
    "train": "training.loop",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("gaitfuse")
    if name not in _HOMES:
        raise AttributeError(f"module 'gaitfuse' has no attribute {name!r}")
    return getattr(import_module(f"gaitfuse.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
