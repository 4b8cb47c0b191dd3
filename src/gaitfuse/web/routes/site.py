"""Cameras, and error rates."""

from collections import Counter

from fastapi import APIRouter

from gaitfuse.errors import GaitfuseError
from gaitfuse.gallery.enrolment import one_person_problem
from gaitfuse.gallery.error_rates import ErrorRates
from gaitfuse.gallery.results import AdaptationSummary
from gaitfuse.names import Spellings, name_key
from gaitfuse.progress import with_progress
from gaitfuse.web.jobs import Job
from gaitfuse.web.routes.common import Current, Schema, chosen_recordings, passes_of
from gaitfuse.web.routes.jobs import JobStatus
from gaitfuse.web.workspace import Recording

router = APIRouter(tags=["cameras and errors"])


class Camera(Schema):
    camera: str
    """Empty for recordings and walks that name none."""
    recorded_walks: int
    """In the uploaded recordings."""
    enrolled_people: int
    learnt_walks: int
    learnt: bool
    held_back: str | None
    """Why the last adapting taught nothing of it."""


class Cameras(Schema):
    cameras: list[Camera]
    last_adaptation: AdaptationSummary | None
    """None once the gallery has changed."""


class Selection(Schema):
    recordings: list[str] | None = None
    """By default, all that have been read."""


class AdaptationRequest(Selection):
    reset: bool = False
    """Replace what was learnt before."""


class Settings(Schema):
    false_names: float
    """The share of strangers' walks that may be given a name."""


@router.get("/cameras")
def list_cameras(workspace: Current) -> Cameras:
    """Each camera, with what there is to adapt on and what has been learnt."""
    last, people = workspace.last_adaptation.peek(workspace.gallery.revision()), workspace.people()
    statuses = (last or workspace.gallery.cameras()).cameras if people else []
    spelling, recorded = Spellings(), Counter[str]()
    enrolled = Counter(spelling(camera) for person in people for camera in person.cameras)
    for recording in workspace.recordings():
        recorded[spelling(recording.camera)] += sum(len(each.walks) for each in recording.passes or ())
    cameras = []
    for name in sorted({*enrolled, *recorded, *(spelling(status.camera) for status in statuses)}):
        own = [status for status in statuses if status.camera == name_key(name)]  # one for each kind of walk
        camera = Camera(
            camera=name,
            recorded_walks=recorded[name],
            enrolled_people=max([enrolled[name], *(status.enrolled_people for status in own)]),
            learnt_walks=sum(status.walks for status in own),
            learnt=any(status.learnt for status in own),
            held_back=next((status.held_back for status in own if status.held_back), None),
        )
        cameras.append(camera)
    return Cameras(cameras=cameras, last_adaptation=last)


@router.post("/adaptation", status_code=202)
def adapt(workspace: Current, request: AdaptationRequest) -> JobStatus:
    """Learn the cameras from recordings of people who agreed. If they cannot serve, the job fails and says why."""
    workspace.require_people()
    walks = [
        walk
        for recording in chosen_recordings(workspace, request.recordings)
        for each in passes_of(recording)
        for walk in each.labelled("", recording.camera)
    ]

    def work() -> None:
        summary = workspace.gallery.adapt(walks, reset=request.reset)
        workspace.last_adaptation.put(workspace.gallery.revision(), summary)

    job = workspace.jobs.start(Job("Adapting to the cameras", "gallery"), work, workspace.gallery.path.parent)
    return JobStatus.model_validate(job)


@router.delete("/adaptation", status_code=204)
def reset_adaptation(workspace: Current) -> None:
    """Erase what was learnt of the cameras."""
    workspace.gallery.reset_adaptation()


def _check_one_person(recording: Recording) -> None:
    """A bystander must not be counted as the person that the whole recording is labelled with."""
    unlabelled = [each for each in passes_of(recording) if each.number not in recording.labels]
    walks = [walk for each in unlabelled for walk in each.labelled(recording.person, recording.camera)]
    if recording.person and (problem := one_person_problem(walks)):
        raise GaitfuseError(f"{problem}; say who each of its passes shows")


@router.post("/test", status_code=202)
def start_test(workspace: Current, selection: Selection) -> JobStatus:
    """Count the errors on the passes that say who they really show."""
    workspace.require_people()
    walks, no_walk = [], []
    for recording in chosen_recordings(workspace, selection.recordings):
        _check_one_person(recording)
        labelled = [(each, recording.label(each.number)) for each in passes_of(recording)]
        walks += [walk for each, person in labelled if person for walk in each.labelled(person, recording.camera)]
        expected = {recording.person, *(person for _, person in labelled)} - {""}
        no_walk += [(name, recording.camera) for name in expected - {person for each, person in labelled if each.walks}]
    if not (walks or no_walk):
        raise GaitfuseError("No recording says who really walks in it; label some passes first")

    def work() -> None:
        revision = workspace.gallery.revision()
        rates = workspace.gallery.test(with_progress(walks, "testing", len(walks)), no_walk=no_walk)
        workspace.last_test.put(revision, rates)

    job = workspace.jobs.start(Job("Testing", "gallery"), work, workspace.gallery.path.parent)
    return JobStatus.model_validate(job)


@router.get("/test")
def get_test(workspace: Current) -> ErrorRates | None:
    """The last test's result, or null if there is none or the gallery has changed since."""
    return workspace.last_test.peek(workspace.gallery.revision())


@router.get("/settings")
def get_settings(workspace: Current) -> Settings:
    workspace.require_people()
    return Settings(false_names=workspace.gallery.false_names)


@router.put("/settings")
def set_settings(workspace: Current, settings: Settings) -> Settings:
    """Keep a stranger rate in the gallery."""
    workspace.require_people()
    workspace.gallery.false_names = settings.false_names
    return settings
