"""The web server under load."""

import io
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx
import numpy as np

from benchmarks.timing import SHARED, walk_of
from gaitfuse import Gallery, Recognizer, Walk
from gaitfuse.gallery.file import GalleryFile

_CLIENTS, _PEOPLE, _WALKS_EACH = 8, 1000, 2
_SCREENS = {
    "People": ["/status", "/people", "/recordings"],
    "A person": ["/status", "/person?name=p7", "/walks/15/picture"],
    "Recordings": ["/status", "/recordings", "/people", "/matches"],
    "Cameras": ["/status", "/cameras", "/people"],
    "Error rates": ["/status", "/people", "/test", "/recordings", "/settings"],
}


@contextmanager
def _serving(gallery: Path) -> Iterator[httpx.Client]:
    command = [sys.executable, "-m", "gaitfuse", "serve", "--gallery", str(gallery), "--port", "0", "--no-browser"]
    environment = os.environ | {"TMPDIR": str(gallery.parent)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as server:
        try:
            origin, _, token = server.stdout.readline().strip().partition("/?token=")
            with httpx.Client(
                base_url=f"{origin}/api",
                headers={"Authorization": f"Bearer {token}"},
                event_hooks={"response": [httpx.Response.raise_for_status]},
                timeout=120,
                trust_env=False,
            ) as client:
                yield client
        finally:
            server.terminate()


def _upload_masks(client: httpx.Client, masks: np.ndarray) -> str:
    buffer = io.BytesIO()
    np.save(buffer, masks)
    recording = client.post("/recordings?camera=door", files={"file": ("walk.npy", buffer.getvalue())}).json()
    assert client.get(f"/jobs/{recording['job']}?wait=60").json()["state"] == "done"
    return recording["id"]


def many_clients(folder: Path, seconds: float = 60) -> None:
    """Each client uploads a new simulated walk, enrols it, identifies it and removes the upload, over and over."""
    silhouettes = walk_of(120).silhouettes

    def work(number: int) -> list[tuple[str, bool]]:
        rng, done = np.random.default_rng(number), []
        while time.monotonic() < deadline:
            person, frames = f"p{number}-{len(done)}", np.sort(rng.choice(len(silhouettes), 40, replace=False))
            recording = _upload_masks(client, silhouettes[frames])
            body = {"person": person, "consent": "simulated", "passes": [{"recording": recording}], "chosen": True}
            client.post("/people", json=body)
            (match,) = client.get("/matches", params={"recording": recording}).json()
            client.delete(f"/recordings/{recording}")
            done.append((person, match["candidates"][0]["person"] == person))
        return done

    with _serving(folder / "people.db") as client, ThreadPoolExecutor(_CLIENTS) as pool:
        deadline = time.monotonic() + seconds
        rounds = dict(each for own in pool.map(work, range(_CLIENTS)) for each in own)
    lost = rounds.keys() - set(Gallery.open(folder / "people.db").people())
    print(f"\n{_CLIENTS} clients that upload, enrol and identify for {seconds:g} s")
    print(f"  {len(rounds):,} enrolled, {len(lost)} lost, {len(rounds) - sum(rounds.values())} not found at once")


def page_latency(folder: Path, seconds: float = 20) -> None:
    """A screen's time is that of all its calls to the API, made one after another."""
    videos = sorted(SHARED.glob("data/kth/*.mp4"))
    if not videos:
        print("\npage latency needs the KTH videos; GAITFUSE_SHARED names their folder")
        return
    recognizer, rng, file = Recognizer.load("default", "cpu"), np.random.default_rng(0), GalleryFile(folder / "many.db")
    walk = walk_of(40)
    for person in range(_PEOPLE):
        jitter = rng.random((_WALKS_EACH, *walk.keypoints.shape)) / 100  # a gallery stores no walk twice
        walks = [Walk(walk.silhouettes, walk.keypoints + each, view="door") for each in jitter]
        file.add(f"p{person}", walks, rng.random((_WALKS_EACH, *recognizer.shape), np.float32), recognizer.fingerprint)
    times: dict[str, list[float]] = {screen: [] for screen in _SCREENS}
    with _serving(file.path) as client:
        _upload_masks(client, walk.silhouettes)
        recording = client.get("/recordings").json()[0]["id"]
        deadline, job = time.monotonic() + seconds, None
        while time.monotonic() < deadline:
            if job is None or client.get(f"/jobs/{job}").json()["state"] == "done":
                job = client.post("/recordings", files={"file": ("a.mp4", videos.pop().read_bytes())}).json()["job"]
            for screen, paths in _SCREENS.items():
                start = time.perf_counter()
                for path in paths:
                    client.get(f"{path}?recording={recording}" if path == "/matches" else path)
                times[screen].append(time.perf_counter() - start)
                time.sleep(0.05)
    print(f"\nscreens while videos are read, with {_PEOPLE:,} people enrolled: median, 95th percentile, first, slowest")
    for screen, own in times.items():
        figures = *np.percentile(own, [50, 95]), own[0], max(own)
        print(f"  {screen:26}" + "".join(f"{figure:9.3f} s" for figure in figures))
