"""The model file: safetensors, with the card as its metadata."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from gaitfuse.errors import GaitfuseError, format_list, wrap_errors
from gaitfuse.files import PathLike, write_atomically
from gaitfuse.models.base import GaitModel
from gaitfuse.models.card import METADATA_KEY, ModelCard
from gaitfuse.models.registry import build


def write_tensors(path: Path, tensors: Mapping[str, Tensor], header: str) -> None:
    plain = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    write_atomically(path, save(plain, {METADATA_KEY: header}))


def read_tensors(path: Path, kind: str) -> tuple[dict[str, Tensor], str]:
    with wrap_errors(path, f"is not {kind}, or is cut short", SafetensorError, OSError), safe_open(path, "pt") as file:
        header = (file.metadata() or {}).get(METADATA_KEY)
        if header is None:
            raise GaitfuseError(f"{path}: is a safetensors file, but not {kind}")
        return {name: file.get_tensor(name).clone() for name in file.keys()}, header  # noqa: SIM118


def model_fingerprint(model: GaitModel) -> str:
    """Of all that decides an embedding."""
    digest = hashlib.sha256(model.card.model_dump_json(include={"architecture", "alignment"}).encode())
    for tensor in model.state_dict().values():
        if tensor.is_floating_point():
            digest.update(tensor.detach().cpu().float().contiguous().numpy().data)
    return digest.hexdigest()[:32]


def save_model(model: GaitModel, path: PathLike) -> None:
    write_tensors(Path(path), model.state_dict(), model.card.model_dump_json())


def load_model(path: PathLike) -> GaitModel:
    tensors, header = read_tensors(Path(path), "a gaitfuse model")
    return build_with_weights(ModelCard.parse_stored(header, path), tensors, path)


def build_with_weights(card: ModelCard, tensors: Mapping[str, Tensor], source: object) -> GaitModel:
    """The card's network around exactly these tensors. Nothing is allocated on the card's word alone."""
    try:
        with torch.device("meta"):
            model = build(card)
    except GaitfuseError as error:
        raise GaitfuseError(f"{source}: {error}") from None
    wanted = model.state_dict()
    if odd := sorted(wanted.keys() ^ tensors.keys()) or [n for n in wanted if wanted[n].shape != tensors[n].shape]:
        raise GaitfuseError(f"{source}: its weights do not fit {card.name}: {format_list(odd)}")
    model.load_state_dict({name: tensor.to(wanted[name].dtype) for name, tensor in tensors.items()}, assign=True)
    return model.eval()
