"""The web app's guards, uploads, API and pages, against real servers on loopback."""

import csv
import io
import json
import re
import socket
import stat
import sys
import sysconfig
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace
from importlib import metadata
from itertools import islice
from pathlib import Path

import av
import httpx
import pytest
from conftest import base_dependencies
from helpers import masks_of, write_images
from playwright.sync_api import expect
from starlette.applications import Starlette
from starlette.testclient import TestClient
from web_helpers import HOSTILE, array_file, mask_files, serving

from gaitfuse import Gallery, Recognizer, Walk
from gaitfuse.api.coverage import direction
from gaitfuse.api.read import Reader
from gaitfuse.api.recordings import RecordedPass
from gaitfuse.inference.recognizer import MeanSilhouette
from gaitfuse.simulation.walkers import simulate_person
from gaitfuse.web.app import create_app
from gaitfuse.web.guard import Guard
from gaitfuse.web.workspace import Workspace

expect.set_options(timeout=60_000)
LIMIT_MB = 5
PART = b'--x\r\nContent-Disposition: form-data; name="file"; filename="a.mp4"\r\n\r\n'
MULTIPART = {"Content-Type": "multipart/form-data; boundary=x"}


@pytest.fixture(scope="module")
def shared_server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("web")
    with serving(folder / "temporary", "--gallery", folder / "people.db", "--max-upload", LIMIT_MB) as server:
        server.gallery = folder / "people.db"
        yield server


@pytest.fixture
def server(shared_server):
    """With no gallery file yet."""
    yield shared_server
    shared_server.clear()
    shared_server.gallery.unlink(missing_ok=True)


@pytest.fixture(scope="module")
def web_wheel_command(wheel_site, tmp_path_factory):
    """The installed wheel, with the server's dependencies and none of the video models'."""
    site, installed = tmp_path_factory.mktemp("web-site"), Path(sysconfig.get_path("purelib"))
    names = {"fastapi", "uvicorn", "python-multipart", "av"}
    for name in list(names):
        base_dependencies(name, names)
    for top in {file.parts[0] for name in names for file in metadata.files(name)} - {"..", "__pycache__"}:
        (site / top).symlink_to(installed / top)
    script = f"import sys; sys.path += {[str(wheel_site), str(site)]!r}; import gaitfuse.cli; gaitfuse.cli.main()"
    return [sys.executable, "-I", "-S", "-c", script]


@pytest.fixture(scope="module")
def demo(tmp_path_factory, web_wheel_command):
    with serving(tmp_path_factory.mktemp("demo"), "--demo", command=web_wheel_command) as server:
        yield server


@pytest.fixture(scope="module")
def side_walks():
    """For each of three simulated people, two walks from the side."""
    return [simulate_person(number)[2:8:5] for number in range(3)]


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def plain_client():
    return httpx.Client(trust_env=False)


# Guards


def test_it_prints_its_address_and_listens_on_loopback_only(server):
    assert re.fullmatch(r"http://127\.0\.0\.1:[0-9]+/\?token=[\w-]{40,}", server.url)
    if not Path("/proc/net/tcp").exists():
        pytest.skip("only Linux lists its sockets")
    rows = [line.split() for table in Path("/proc/net").glob("tcp*") for line in table.read_text().splitlines()[1:]]
    listening = [row[1] for row in rows if row[3] == "0A" and row[1].endswith(f":{server.port:04X}")]
    assert listening == [f"0100007F:{server.port:04X}"]


def test_every_route_needs_the_token(server):
    paths = server.get("/openapi.json")["paths"]
    routes = [(method, re.sub(r"\{\w+\}", "1", path)) for path, methods in paths.items() for method in methods]
    assert len(routes) > 25
    pages = [("get", path) for path in ("/", "/static/app.js", "/api/openapi.json", "/docs", "/nowhere")]
    with plain_client() as client:
        for method, path in routes + pages:
            for wrong in ({}, {"headers": {"Authorization": "Bearer wrong"}}, {"params": {"token": "é"}}):
                assert client.request(method, server.origin + path, **wrong).status_code == 401, path


def test_the_cookie_opens_the_pages_files_and_no_data(server):
    with plain_client() as client:
        page = client.get(server.url)
        assert "default-src 'self'" in page.headers["content-security-policy"]
        assert server.token not in page.headers["set-cookie"]
        assert client.get(f"{server.origin}/static/app.js").status_code == 200
        assert client.get(f"{server.origin}/api/people").status_code == 401
    assert server.api.get("/people").headers["cache-control"] == "no-store"


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "gait.example"},
        {"Host": "127.0.0.1.gait.example"},
        {"Origin": "http://gait.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
def test_other_hosts_and_origins_are_refused_even_with_the_token(server, headers):
    assert server.api.get("/people", headers=headers).status_code == 403
    own = {"Host": f"localhost:{server.port}", "Origin": f"http://localhost:{server.port}"}
    assert server.api.get("/people", headers=own).json() == []


def test_the_token_on_the_browsers_command_line_works_once():
    guard = Guard(Starlette())
    client, address = TestClient(guard, "http://127.0.0.1", follow_redirects=False), f"/?token={guard.launch_token()}"
    assert client.get(address).headers["location"] == f"/?token={guard.token}"
    assert client.get(address).status_code == 401


def test_it_reads_no_path_that_a_request_names(server, walk, tmp_path):
    masks = write_images(tmp_path / "masks", masks_of(walk))
    manifest = f"person,silhouettes\nada,{masks}\n".encode()
    for files in ({"walks.csv": manifest}, {"manifest.csv": manifest, "notes.txt": b"none"}):
        job = server.wait(server.upload(files).json()["job"])
        assert "is a list of other files" in job["error"]
    assert server.api.post("/recordings", json={"path": str(masks)}).status_code == 400
    assert server.api.get(f"{server.origin}/static/%2e%2e/guard.py").status_code == 404
    assert server.get("/recordings") == server.stored() == []

    server.add(array_file(walk, str(tmp_path / "outside.npy")))
    server.add(mask_files(walk), name="../../../outside")
    assert not list(tmp_path.glob("outside*"))
    assert {path.parent.name for path in server.stored() if "outside" in path.name} == {"incoming", "folder"}


# Uploads


def test_uploads_are_private_and_go_with_their_recording(server, walk):
    recording = server.add(mask_files(walk))
    (root,) = server.temporary.glob("gaitfuse-serve-*")
    assert stat.S_IMODE(root.stat().st_mode) == 0o700
    assert [stat.S_IMODE(path.stat().st_mode) for path in server.stored() if path.is_file()] == [0o600] * len(walk)
    server.call("DELETE", f"/recordings/{recording}")
    assert server.stored() == []
    assert server.api.get(f"/recordings/{recording}/passes/1/picture").status_code == 404


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [("notes.docx", b"words", "is not a video"), ("masks.zip", b"PK", "unpack it"), ("a.npy", b"junk", "")],
)
def test_an_unreadable_upload_says_why_and_leaves_nothing(server, name, content, cause):
    job = server.wait(server.upload({name: content}).json()["job"])
    assert job["state"] == "failed"
    assert job["error"].startswith(f"{name}: ") and cause in job["error"]
    assert server.get("/recordings") == server.stored() == []


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (lambda: PART + b"\r\n--x--\r\n", 400, "a.mp4: is empty"),
        (lambda: PART + b"half of it", 400, "interrupted"),
        (lambda: b"--x\r\nno header\r\n\r\n", 400, "is damaged"),
        (lambda: 2 * (PART + b"1\r\n") + b"--x--\r\n", 400, "twice"),
        (lambda: PART + bytes(LIMIT_MB * 10**6), 413, "limit of 5 MB"),
        (lambda: iter([PART, *[bytes(10**6)] * LIMIT_MB]), 413, "limit of 5 MB"),
    ],
    ids=["empty", "cut short", "damaged", "repeated", "huge", "huge, of unstated size"],
)
def test_a_bad_upload_says_why_and_leaves_nothing(server, body, status, cause):
    response = server.api.post("/recordings", content=body(), headers=MULTIPART)
    assert (response.status_code, cause in response.json()["error"]) == (status, True), response.text
    assert server.get("/recordings") == server.stored() == []


def start_upload(server):
    """A connection that has sent the start of a file, which the server has begun to store."""
    connection = socket.create_connection(("127.0.0.1", server.port))
    headers = {"Host": "127.0.0.1", "Authorization": f"Bearer {server.token}", "Content-Length": 10**6, **MULTIPART}
    lines = ["POST /api/recordings HTTP/1.1", *(f"{name}: {value}" for name, value in headers.items()), "", ""]
    connection.sendall("\r\n".join(lines).encode() + PART + bytes(10**5))
    eventually(lambda: any(path.name == "a.mp4" and path.stat().st_size for path in server.stored()))
    return closing(connection)


def test_an_interrupted_upload_leaves_nothing(server):
    with start_upload(server):
        assert server.get("/recordings") == []
    eventually(lambda: server.stored() == [])


def test_a_crash_leaves_the_gallery_whole_and_the_next_start_cleans_up(server, walks, tmp_path):
    gallery, enrolled = tmp_path / "people.db", []
    server.add(array_file(walks[0]))
    of_a_running_server = server.stored()

    def enrol_until_killed(crashing, recordings):
        with suppress(httpx.TransportError):
            for number, recording in enumerate(recordings):
                crashing.enroll(f"p{number}", recording, chosen=True).raise_for_status()
                enrolled.append(f"p{number}")

    options = "--gallery", gallery, "--model", "gei"
    with serving(server.temporary, *options) as crashing, ThreadPoolExecutor() as pool:
        recordings = [crashing.add(array_file(walk)) for walk in walks[:8]]
        enrolling = pool.submit(enrol_until_killed, crashing, recordings)
        eventually(lambda: len(enrolled) >= 2)
        crashing.process.kill()
        enrolling.result()
    assert len(server.stored()) > len(of_a_running_server)

    with serving(server.temporary, *options) as restarted:
        assert server.stored() == of_a_running_server
        assert {person["person"] for person in restarted.get("/people")} >= set(enrolled)
        recording = restarted.add(array_file(walks[0]))
        assert restarted.get("/matches", recording=recording)[0]["candidates"][0]["person"] == "p0"
    assert restarted.process.returncode == 0
    assert server.stored() == of_a_running_server
    assert len(list(server.temporary.glob("gaitfuse-serve-*"))) == 1


# The API


def test_the_api_and_the_command_line_share_a_gallery_and_agree(server, side_walks, cli, tmp_path):
    (ada, ada_again), (bo, bo_again), (stranger, _) = side_walks
    assert server.enroll("Ada", server.add(mask_files(ada), camera="door")).json()["added"] == 1
    probes = {"Ada": ada_again, "Bo": bo_again, "Cy": stranger}
    for person, walk in probes.items():
        write_images(tmp_path / person, masks_of(walk))
        server.add(mask_files(walk), name=person, camera="door", person=person)
    ids = [recording["id"] for recording in reversed(server.get("/recordings")) if recording["person"]]
    assert {len(match["candidates"]) for match in server.get("/matches", recording=ids)} == {1}

    options = "--gallery", server.gallery, "--camera", "door", "--json"
    assert cli("enroll", "Bo", write_images(tmp_path / "enrolled", masks_of(bo)), *options).json["added"] == 1
    listed = [{"person": each["person"], "walks": each["walks"]} for each in server.get("/people")]
    assert listed == cli("gallery", "list", "--gallery", server.gallery, "--json").json
    server.call("PUT", "/settings", json={"false_names": 0.1})
    expected = cli("identify", *(tmp_path / person for person in probes), *options).json
    for ours, theirs in zip(server.get("/matches", recording=ids), expected, strict=True):
        for match in (ours, theirs):
            match["source"] = Path(match["source"]).name
            match["distances"] = [each.pop("distance") for each in match["candidates"]] + [match.pop("threshold")]
        assert ours.pop("distances") == pytest.approx(theirs.pop("distances"), abs=1e-4)
        assert ours == theirs

    (tmp_path / "walks.csv").write_text("person,silhouettes\n" + "".join(f"{person},{person}\n" for person in probes))
    assert server.wait(server.call("POST", "/test", json={})["id"])["state"] == "done"
    assert server.get("/test") == cli("gallery", "test", tmp_path / "walks.csv", *options).json

    assert cli("gallery", "forget", "Bo", "--gallery", server.gallery).status == 0
    assert "Bo" not in json.dumps([match["candidates"] for match in server.get("/matches")])
    assert server.get("/test") is None


def test_refusals_say_what_to_mend(server, walks):
    recording = server.add(array_file(walks[2]))
    assert "Nobody is enrolled" in server.api.get("/matches").json()["error"]
    assert server.enroll("Ada", recording, consent=" ").json()["error"].startswith("consent: ")
    assert server.enroll("Ada", "gone").status_code == 404
    assert server.enroll("Ada", recording).is_success
    assert "enrolled as 'Ada'" in server.enroll("Bo", recording).json()["error"]
    error = server.api.put("/settings", json={"false_names": 0.9}).json()["error"]
    assert "the stranger rate" in error and "`" not in error
    assert server.api.post("/people", content=bytes(2 * 10**6)).status_code == 413
    job = server.wait(server.call("POST", "/adaptation", json={})["id"])
    assert job["error"].startswith("people.db: nothing was learnt") and "film the same" in job["error"]


def test_warnings_reach_the_job_that_caused_them(server, walk):
    short = dict(islice(mask_files(walk).items(), 5))
    doubtful, clean = server.add(short, name="short"), server.add(mask_files(walk))
    (warning,) = server.get(f"/recordings/{doubtful}")["warnings"]
    assert warning.startswith("short: only 5 frames")
    assert server.get(f"/recordings/{clean}")["warnings"] == []


def test_a_recordings_label_is_not_given_to_a_bystander(side_walks, tmp_path):
    workspace = Workspace(tmp_path / "people.db", Recognizer.load("gei"), Reader(), tmp_path, 0)
    workspace.gallery.enroll("Ada", side_walks[0][0], chosen=True)
    recording = workspace.new_recording(person="Ada")
    together = [replace(walks[1], source="hall.mp4", track=track) for track, walks in enumerate(side_walks[:2], 1)]
    recording.passes = [RecordedPass(walk.track, [walk]) for walk in together]
    workspace.add(recording)
    client = TestClient(create_app(workspace))
    assert "hall.mp4: seems to show several people" in client.post("/api/test", json={}).json()["error"]
    client.patch(f"/api/recordings/{recording.id}/passes/2", json={"person": "Visitor"})
    client.get(f"/api/jobs/{client.post('/api/test', json={}).json()['id']}?wait=60")
    assert list(client.get("/api/test").json()["people"]) == ["Ada", "Visitor"]


def test_a_walk_is_embedded_once_until_something_is_erased(side_walks, tmp_path):
    embedded = []

    class Counting(MeanSilhouette):
        def embed(self, walks):
            embedded.extend(walks := list(walks))
            return super().embed(walks)

    (ada, probe), (bo, _), _ = side_walks
    workspace = Workspace(tmp_path / "people.db", Recognizer(Counting()), Reader(), tmp_path, 0)
    recording = workspace.new_recording()
    recording.passes = [RecordedPass(1, [probe])]
    for count, (person, walk) in enumerate({"Ada": ada, "Bo": bo}.items(), 1):
        workspace.gallery.enroll(person, walk, chosen=True)
        assert len(workspace.matches(recording)[0].candidates) == count
    assert len(embedded) == 3
    workspace.remove(recording)
    workspace.gallery.identify(probe)
    assert len(embedded) == 4


def test_the_command_needs_either_a_gallery_or_the_demo(cli, tmp_path):
    assert "--demo" in cli("serve").error
    assert "--demo" in cli("serve", "--demo", "--gallery", tmp_path / "people.db").error


def test_directions_are_those_of_the_simulated_cameras(side_walks):
    names = ["from the front", "at an angle from the front", "from the side", "at an angle from behind", "from behind"]
    seen = [direction(walk) for number in range(3) for walk in simulate_person(number)[:5]]
    assert sum(ours == truth for ours, truth in zip(seen, names * 3, strict=True)) >= 13, seen
    assert direction(Walk(side_walks[0][0].silhouettes)) is None


def test_the_docs_list_every_route(server):
    paths = server.get("/openapi.json")["paths"]
    routes = {f"{method.upper()} {path}" for path, methods in paths.items() for method in methods}
    docs = (Path(__file__).parents[1] / "docs/http-api.md").read_text()
    assert set(re.findall(r"^\| `([A-Z]+ /api/[^`?]*)", docs, re.MULTILINE)) == routes


# The pages


@pytest.fixture
def opened(browser):
    """Opens a server's pages at a phone's width. They may raise no error, and load nothing from elsewhere."""
    context, faults = browser.new_context(viewport={"width": 360, "height": 800}), []
    context.set_default_timeout(60_000)

    def open_pages(server):
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda sent: sent.url.startswith((server.origin, "data:")) or faults.append(sent.url))
        page.goto(server.url)
        return page

    yield open_pages
    context.close()
    assert faults == []


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def go(page, screen):
    assert fits(page)
    page.get_by_role("navigation").get_by_role("link", name=screen).click()
    expect(page.locator("h1")).to_have_text(screen)


def press(scope, name):
    scope.get_by_role("button", name=name, exact=True).press("Enter")


def drop(page, path):
    """As from a file manager."""
    zone, session = page.locator(".dropzone").bounding_box(), page.context.new_cdp_session(page)
    data = {"items": [], "files": [str(path)], "dragOperationsMask": 1}
    for kind in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": kind, "x": zone["x"] + 9, "y": zone["y"] + 9, "data": data})


def give_consent(scope):
    scope.get_by_label("Consent note").fill("form 12")
    scope.get_by_label("This person agreed").press("Space")


def test_empty_screens_say_what_to_do(server, opened):
    page = opened(server)
    for screen in ("Cameras", "Error rates", "People"):
        go(page, screen)
        expect(page.locator(".empty").get_by_role("link", name="Enrol someone")).to_be_visible()
    go(page, "Recordings")
    expect(page.locator(".empty")).to_contain_text("drop its videos")
    assert "token" not in page.url

    files = page.locator("input[multiple]")
    files.set_input_files({"name": "big.mp4", "mimeType": "video/mp4", "buffer": bytes(LIMIT_MB * 10**6 + 1)})
    expect(page.locator("#tray")).to_contain_text("over the limit of 5 MB")
    files.set_input_files({"name": "notes.docx", "mimeType": "text/plain", "buffer": b"words"})
    expect(page.locator("#tray")).to_contain_text("notes.docx: is not a video")
    page.reload()
    expect(page.locator("#tray")).to_contain_text("notes.docx: is not a video")
    press(page, "Dismiss")
    eventually(lambda: server.get("/status")["jobs"] == [])


def test_a_person_from_enrolment_to_forgetting(server, opened, side_walks, tmp_path):
    first, again = side_walks[0]
    for name, walk in {"first": first, "<b>again": again}.items():
        write_images(tmp_path / "walks" / name, masks_of(walk))
    page = opened(server)
    page.locator(".empty").get_by_role("link").press("Enter")
    page.locator("input[webkitdirectory]").set_input_files(tmp_path / "walks")
    expect(page.locator(".choice")).to_have_count(2)
    page.get_by_label("Name", exact=True).fill(HOSTILE)
    page.get_by_label("Camera").fill("door")
    give_consent(page)
    press(page, "Enrol")
    expect(page.get_by_role("alert").filter(visible=True)).to_contain_text("Pick at least one")
    page.locator("details", has_text="walks/first").get_by_role("checkbox").press("Space")
    assert fits(page)
    press(page, "Enrol")
    expect(page.locator("h1")).to_have_text(HOSTILE)
    expect(page.locator(".notice.warn")).to_contain_text("a second walk")
    (stored,) = Gallery.open(server.gallery, "gei").walks()
    assert (stored.person, stored.camera, stored.consent) == (HOSTILE, "door", "form 12")

    go(page, "Recordings")
    page.get_by_role("link", name="walks/<b>again").press("Enter")
    expect(page.locator(".pass h3")).to_have_text(HOSTILE)
    expect(page.get_by_text("A match is a lead, never proof.")).to_be_visible()
    with page.expect_download() as download:
        page.get_by_role("link", name="Export CSV").press("Enter")
    (row,) = csv.DictReader(io.StringIO(Path(download.value.path()).read_text("utf-8-sig")))
    assert (row["source"], row["person"]) == ("walks/<b>again", f"'{HOSTILE}")

    press(page, "Fix name of pass 1")
    dialog = page.get_by_role("dialog")
    dialog.get_by_label("Who is this really?").fill(HOSTILE)
    dialog.get_by_label("Also enrol this walk").press("Space")
    give_consent(dialog)
    press(dialog, "Save")
    expect(page.locator(".pass .chip")).to_have_text(f"Really {HOSTILE}")

    go(page, "People")
    page.locator(".person").press("Enter")
    press(page, "Rename")
    dialog.get_by_label("Name").fill("Ada")
    press(dialog, "Rename")
    expect(page.locator("h1")).to_have_text("Ada")
    labels = {server.get(f"/recordings/{each['id']}/passes")[0]["person"] for each in server.get("/recordings")}
    assert labels == {"Ada", ""}
    expect(page.locator(".walk")).to_have_count(2)
    press(page.locator(".walk").first, "Remove walk")
    press(dialog, "Remove")
    expect(page.locator(".walk")).to_have_count(1)
    press(page, "Forget")
    press(dialog, "Forget")
    expect(page.get_by_text("Nobody is enrolled yet")).to_be_visible()
    assert b"Ada" not in server.gallery.read_bytes()
    assert [each["labelled"] for each in server.get("/recordings")] == [0, 0]


def test_a_doubtful_enrolment_is_refused_until_told(server, opened, walk, tmp_path):
    server.enroll("Ada", server.add(array_file(walk)))
    page = opened(server)
    page.get_by_role("link", name="Enrol someone").click()
    drop(page, write_images(tmp_path / "dropped", masks_of(walk)[1:]))
    page.locator("details", has_text="dropped").locator(".choice").click()
    page.get_by_label("Name", exact=True).fill("Bo")
    give_consent(page)
    press(page, "Enrol")
    expect(page.locator("form .notice")).to_contain_text(
        "seems to show 'Ada', who is enrolled; if that is wrong, choose"
    )
    press(page, "Enrol anyway")
    expect(page.locator("h1")).to_have_text("Bo")


def write_excerpt(source, out, frames):
    """As MPEG-4 in AVI, which no browser plays."""
    with av.open(str(source)) as original, av.open(str(out), "w") as copy:
        stream = copy.add_stream("mpeg4", 25, width=160, height=120, bit_rate=10**6)
        for frame in islice(original.decode(video=0), frames):
            copy.mux(stream.encode(av.VideoFrame.from_ndarray(frame.to_ndarray(format="rgb24"), "rgb24")))
        copy.mux(stream.encode())
    return out


def test_a_real_video_is_read_in_the_background_and_played_with_names(server, opened, shared, cli, tmp_path):
    whole = shared / "data/kth/person01_walking_d1.mp4"
    clip, page = write_excerpt(whole, tmp_path / "door.avi", 70), opened(server)
    go(page, "Recordings")
    page.locator("input[multiple]").set_input_files(whole)
    reading = page.locator(".toast", has_text=f"Reading {whole.name}")
    expect(reading).to_be_visible()
    page.reload()
    press(reading, "Cancel")
    expect(page.get_by_text("No recordings yet")).to_be_visible()
    assert server.stored() == []

    page.locator("input[multiple]").set_input_files(clip)
    page.get_by_role("link", name="door.avi").click()
    expect(page.locator(".lanes button")).to_have_text("Unknown")
    (recording,) = server.get("/recordings")
    assert server.enroll("Ada", recording["id"]).json()["added"] == 1
    page.locator(".lanes").get_by_role("button", name="Ada").click()
    expect(page.locator(".box")).to_have_text("1 Ada")
    expect(page.locator("video")).to_have_js_property("videoWidth", 160)
    expect(page.locator(".portrait")).to_have_js_property("naturalHeight", 128)
    box, video = page.locator(".box").bounding_box(), page.locator("video").bounding_box()
    assert 0.25 < (box["x"] + box["width"] / 2 - video["x"]) / video["width"] < 0.75  # halfway across
    assert fits(page)

    (ours,), (theirs,) = server.get("/matches"), cli("identify", clip, "--gallery", server.gallery, "--json").json
    for key in ("person", "track", "seconds", "frames", "box"):
        assert ours[key] == theirs[key]
    press(page, "Remove")
    press(page.get_by_role("dialog"), "Remove")
    expect(page.get_by_text("No recordings yet")).to_be_visible()
    assert server.stored() == []


def test_the_demo_fills_every_screen_from_the_installed_wheel(demo, opened):
    page = opened(demo)
    expect(page.get_by_text("Demo: simulated people")).to_be_visible()
    expect(page.locator(".person")).to_have_count(10)
    page.get_by_label("Search people").fill("jun")
    expect(page.locator(".person")).to_contain_text(["a walk on hall"])

    page.goto(f"{demo.origin}/#recording?id={(recording := demo.get('/recordings')[2]['id'])}")
    matches = demo.get("/matches", recording=recording)
    expect(page.locator(".pass h3")).to_have_text([match["person"] or "Unknown" for match in matches])
    reasons = [match["reason"] for match in matches if match["reason"]]
    assert 0 < len(reasons) < len(matches)
    expect(page.locator(".reason")).to_have_text(reasons)
    page.get_by_text("Nearest people").first.click()
    expect(page.locator("figcaption").nth(1)).to_contain_text(matches[0]["candidates"][0]["person"])
    page.locator(".lanes button").nth(3).click()
    assert matches[3]["seconds"][0] < page.locator("video").evaluate("it => it.currentTime") < matches[3]["seconds"][1]

    def run_test():
        go(page, "Error rates")
        press(page, "Run the test")
        expect(page.locator(".tile")).to_have_count(3)
        right = demo.get("/test")["rates"]["right"]
        expect(page.locator(".tile").first).to_contain_text(f"{right['count']} of {right['total']}")
        return right["count"]

    before = run_test()
    go(page, "Cameras")
    expect(page.locator(".camera .chip")).to_have_text(["Ready to try"] * 3)
    page.get_by_label("Everyone in the recordings agreed").check()
    press(page, "Adapt")
    expect(page.locator(".camera .chip")).to_have_text(["Learnt"] * 3)
    assert run_test() > before

    page.get_by_role("slider").press("End")
    loosest = demo.get("/test")["trade_off"][-1]["strangers_named"]
    expect(page.locator(".meter").last).to_contain_text(f"{loosest['count']} of {loosest['total']}")
    press(page, "Use this rate")
    expect(page.get_by_text("Measured at a stranger rate of 25%")).to_be_visible()
    assert fits(page)
