"""What the routes share."""

from typing import Annotated, TypeVar

import cv2
import numpy as np
from fastapi import Depends, HTTPException, Query, Request, Response
from pydantic import AfterValidator, BaseModel, ConfigDict, StringConstraints

from gaitfuse.api.recordings import RecordedPass
from gaitfuse.errors import GaitfuseError
from gaitfuse.names import clean_name
from gaitfuse.web.workspace import Recording, Workspace

T = TypeVar("T")


async def _workspace(request: Request) -> Workspace:
    return request.app.state.workspace


Current = Annotated[Workspace, Depends(_workspace)]
Name = Annotated[str, StringConstraints(max_length=200), AfterValidator(clean_name)]
FrameCount = Annotated[int, Query(ge=1, le=16, description="How many frames to show side by side.")]


class Schema(BaseModel):
    model_config = ConfigDict(extra="forbid", from_attributes=True, use_attribute_docstrings=True)


class Warnings(Schema):
    warnings: list[str]


class Png(Response):
    media_type = "image/png"

    def render(self, content: np.ndarray) -> bytes:
        return cv2.imencode(".png", content[..., ::-1])[1].tobytes()


def found(item: T | None, kind: str) -> T:
    if item is None:
        raise HTTPException(404, f"There is no such {kind}; it may have been removed")
    return item


def passes_of(recording: Recording) -> list[RecordedPass]:
    if recording.passes is None:
        raise GaitfuseError(f"{recording.name}: is still being read")
    return recording.passes


def find_pass(recording: Recording, number: int) -> RecordedPass:
    return found(next((each for each in passes_of(recording) if each.number == number), None), "pass")


def chosen_recordings(workspace: Workspace, keys: list[str] | None) -> list[Recording]:
    """Those with these ids, or else all that have been read."""
    if keys is None:
        return [recording for recording in workspace.recordings() if recording.passes is not None]
    return [found(workspace.recording(key), "recording") for key in dict.fromkeys(keys)]
