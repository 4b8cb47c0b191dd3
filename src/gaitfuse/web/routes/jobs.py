"""The server's state, and its background work."""

from typing import Annotated

from fastapi import APIRouter, Query

from gaitfuse.web.jobs import JobState, Queue
from gaitfuse.web.routes.common import Current, Schema, found

router = APIRouter(tags=["jobs"])


class JobStatus(Schema):
    id: str
    title: str
    queue: Queue
    state: JobState
    progress: float | None
    """From 0 to 1, of the present step."""
    error: str | None
    warnings: list[str]


class Status(Schema):
    gallery: str
    simulated: bool
    max_upload_bytes: int
    revision: str
    """It changes whenever the gallery's people or cameras do, by whichever program."""
    jobs: list[JobStatus]


@router.get("/status")
def get_status(workspace: Current) -> Status:
    """The gallery's name, the limit on uploads, and the jobs."""
    return Status(
        gallery=workspace.gallery.path.name,
        simulated=workspace.simulated,
        max_upload_bytes=workspace.max_upload_bytes,
        revision=workspace.gallery.revision(),
        jobs=[JobStatus.model_validate(job) for job in workspace.jobs.all()],
    )


@router.get("/jobs/{id}")
def get_job(workspace: Current, id: str, wait: Annotated[float, Query(ge=0, le=60)] = 0) -> JobStatus:
    """How far a job has come. It first waits up to `wait` seconds for the job to end."""
    job = found(workspace.jobs.get(id), "job")
    job.ended.wait(wait)
    return JobStatus.model_validate(job)


@router.post("/jobs/{id}/cancel")
def cancel_job(workspace: Current, id: str) -> JobStatus:
    """Stop a job at its next step. A recording that was being read is removed."""
    job = found(workspace.jobs.get(id), "job")
    job.cancel()
    return JobStatus.model_validate(job)


@router.delete("/jobs/{id}", status_code=204)
def dismiss_job(workspace: Current, id: str) -> None:
    """Take a job off the list, cancelling it if it has not ended."""
    workspace.jobs.discard(found(workspace.jobs.get(id), "job"))
