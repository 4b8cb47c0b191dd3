"""Uploaded recordings, the passes in them, and who those are."""

from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.responses import FileResponse

from gaitfuse.gallery.results import Match
from gaitfuse.reports.matches_csv import matches_csv
from gaitfuse.reports.sheets import strip
from gaitfuse.web.playback import Playback
from gaitfuse.web.routes.common import (
    Current,
    FrameCount,
    Name,
    Png,
    Schema,
    chosen_recordings,
    find_pass,
    found,
    passes_of,
)
from gaitfuse.web.routes.jobs import JobStatus
from gaitfuse.web.storage import delete
from gaitfuse.web.uploads import receive_upload
from gaitfuse.web.workspace import Recording

router = APIRouter(tags=["recordings"])
_FILES = {"type": "object", "properties": {"file": {"type": "array", "items": {"type": "string", "format": "binary"}}}}
_UPLOAD: dict[str, Any] = {"requestBody": {"required": True, "content": {"multipart/form-data": {"schema": _FILES}}}}


async def _recording(workspace: Current, id: str) -> Recording:
    return found(workspace.recording(id), "recording")


Chosen = Annotated[Recording, Depends(_recording)]
Ids = Annotated[list[str] | None, Query(description="Recordings' ids. By default, all that have been read.")]


class RecordingSummary(Schema):
    id: str
    name: str
    camera: str
    person: str
    """Who everyone in it really is, for testing."""
    passes: int | None
    """None while it is being read."""
    walks: int
    labelled: int
    """The passes that say who they really show."""
    job: str | None
    """The job that reads it."""
    warnings: list[str]
    has_video: bool
    playback: Playback | None
    """None until the video can be played."""


class PassSummary(Schema):
    number: int
    seconds: tuple[float, float] | None
    frames: tuple[int, int]
    problem: str | None
    """Why it cannot be enrolled or named."""
    person: str
    """Who it really shows, if that was given."""
    has_crop: bool


class Boxes(Schema):
    number: int
    times: list[float]
    boxes: list[tuple[int, int, int, int]]
    """Left, top, right and bottom at each of the times, in pixels."""


class RecordingChange(Schema):
    camera: Name | None = None
    person: Name | None = None


class Label(Schema):
    person: Name
    """Any name that is not enrolled is a stranger's. An empty one leaves the pass out of tests."""


@router.post("/recordings", status_code=202, openapi_extra=_UPLOAD)
async def upload_recording(
    workspace: Current, request: Request, camera: Name = "", person: Name = "", name: Name = ""
) -> RecordingSummary:
    """Send one video, mask file or pose file, or all the files of one folder of masks. Its `job` then reads it."""
    recording = workspace.new_recording(camera, person)
    try:
        path = await receive_upload(request, recording.folder, name, workspace.max_upload_bytes)
    except BaseException:
        delete(recording.folder)
        raise
    recording.name = name or path.name
    workspace.read(recording, path)
    return get_recording(recording)


@router.get("/recordings")
def list_recordings(workspace: Current) -> list[RecordingSummary]:
    """The newest first."""
    return [get_recording(recording) for recording in reversed(workspace.recordings())]


@router.get("/recordings/{id}")
def get_recording(recording: Chosen) -> RecordingSummary:
    passes, job = recording.passes, recording.read_job
    return RecordingSummary(
        id=recording.id,
        name=recording.name,
        camera=recording.camera,
        person=recording.person,
        passes=None if passes is None else len(passes),
        walks=sum(len(each.walks) for each in passes or ()),
        labelled=sum(bool(recording.label(each.number)) for each in passes or ()),
        job=job.id if job else None,
        warnings=job.warnings if job else [],
        has_video=recording.frames is not None,
        playback=recording.playback,
    )


@router.patch("/recordings/{id}")
def change_recording(recording: Chosen, change: RecordingChange) -> RecordingSummary:
    """Set its camera, or who everyone in it really is."""
    if change.camera is not None:
        recording.camera = change.camera
    if change.person is not None:
        recording.person = change.person
    return get_recording(recording)


@router.delete("/recordings/{id}", status_code=204)
def remove_recording(workspace: Current, recording: Chosen) -> None:
    """Delete its files and pictures. Walks that were enrolled from it stay."""
    workspace.remove(recording)


@router.get("/recordings/{id}/passes")
def list_passes(workspace: Current, recording: Chosen) -> list[PassSummary]:
    """Everyone who goes by, in the order in which they appear."""
    return [
        PassSummary(
            number=each.number,
            seconds=each.track.seconds if each.track else None,
            frames=each.track.span if each.track else (each.walks[0].span[0], each.walks[-1].span[1]),
            problem=each.problem(workspace.gallery),
            person=recording.label(each.number),
            has_crop=each.track is not None,
        )
        for each in passes_of(recording)
    ]


@router.patch("/recordings/{id}/passes/{number}", status_code=204)
def label_pass(recording: Chosen, number: int, label: Label) -> None:
    """Say who a pass really shows. That enrols nothing."""
    recording.labels[find_pass(recording, number).number] = label.person


@router.get("/recordings/{id}/passes/{number}/crop", response_class=Png)
def pass_crop(recording: Chosen, number: int) -> Png:
    """A colour picture of the person. Only videos have one."""
    return Png(found(find_pass(recording, number).track, "picture").crop)


@router.get("/recordings/{id}/passes/{number}/picture", response_class=Png)
def pass_picture(recording: Chosen, number: int, frames: FrameCount = 6) -> Png:
    """The silhouettes and skeletons of the pass's longest walk."""
    return Png(strip(found(max(find_pass(recording, number).walks, key=len, default=None), "walk"), frames))


@router.get("/recordings/{id}/boxes")
def list_boxes(recording: Chosen) -> list[Boxes]:
    """Where each pass is in the video."""
    return [
        Boxes(number=track.number, times=track.times.round(3).tolist(), boxes=np.rint(track.boxes).astype(int).tolist())
        for each in passes_of(recording)
        if (track := each.track)
    ]


@router.post("/recordings/{id}/video", status_code=202)
def prepare_video(workspace: Current, recording: Chosen) -> JobStatus:
    """Start a copy of the video that browsers can play."""
    return JobStatus.model_validate(workspace.prepare_playback(recording))


@router.get("/recordings/{id}/video", response_class=FileResponse)
def get_video(recording: Chosen) -> FileResponse:
    """That copy, as WebM."""
    found(recording.playback, "video")
    return FileResponse(recording.playback_file, media_type="video/webm")


@router.get("/matches")
def list_matches(workspace: Current, recording: Ids = None) -> list[Match]:
    """One answer for each pass, from the gallery as it is now. A match is a lead, never proof."""
    return [match for each in chosen_recordings(workspace, recording) for match in workspace.matches(each)]


@router.get("/matches.csv", response_class=Response, responses={200: {"content": {"text/csv": {}}}})
def export_matches(workspace: Current, recording: Ids = None) -> Response:
    """The same answers for a spreadsheet."""
    headers = {"Content-Disposition": 'attachment; filename="matches.csv"'}
    return Response(matches_csv(list_matches(workspace, recording)).encode("utf-8-sig"), 200, headers, "text/csv")
