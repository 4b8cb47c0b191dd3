"""HTML pages that need no other file and run no script. Users' text is escaped."""

import base64
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from gaitfuse.files import write_atomically


def _as_data_url(image: np.ndarray) -> str:
    return "data:image/png;base64," + base64.b64encode(cv2.imencode(".png", image[..., ::-1])[1].tobytes()).decode()


def write_page(template: str, path: Path, **content: Any) -> None:
    """RGB arrays in `content` go into the page through the `png` filter."""
    from jinja2 import Environment, PackageLoader, StrictUndefined  # most commands write no page

    environment = Environment(loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined)
    environment.filters["png"] = _as_data_url
    write_atomically(path, environment.get_template(template).render(content).encode(errors="backslashreplace"))
