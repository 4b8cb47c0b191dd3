"""Starting and stopping the server."""

import logging
import signal
import socket
import threading
import webbrowser
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

import uvicorn

from gaitfuse.api.read import Reader
from gaitfuse.errors import wrap_errors
from gaitfuse.inference.recognizer import Recognizer
from gaitfuse.web.app import create_app
from gaitfuse.web.guard import Guard
from gaitfuse.web.messages import route_warnings
from gaitfuse.web.storage import private_folder
from gaitfuse.web.workspace import Workspace

logger = logging.getLogger(__name__)
_LOOPBACK, _USUAL_PORT = "127.0.0.1", 8765


def serve(
    gallery: Path | None,
    recognizer: Recognizer,
    reader: Reader,
    *,
    announce: Callable[[str], object],
    port: int | None,
    open_browser: bool,
    max_upload_bytes: int,
) -> None:
    """Run until interrupted, on the main thread. Without a `gallery`, it is the demo. `announce` gets the address."""
    for name in {"SIGTERM", "SIGHUP"} & set(dir(signal)):  # so that these too delete the uploads
        if signal.getsignal(getattr(signal, name)) is signal.SIG_DFL:
            signal.signal(getattr(signal, name), signal.default_int_handler)
    with suppress(KeyboardInterrupt), _listen(port) as listener, private_folder() as folder, route_warnings():
        workspace = Workspace(gallery or folder / "demo.db", recognizer, reader, folder, max_upload_bytes)
        with closing(workspace):
            if gallery is None:
                workspace.simulate()
            guard = Guard(create_app(workspace))
            address = f"http://{_LOOPBACK}:{listener.getsockname()[1]}/?token="
            announce(address + guard.token)
            logger.info("Open that address in a browser. Ctrl+C stops the server, and deletes the uploads.")
            if open_browser:
                threading.Thread(target=webbrowser.open, args=[address + guard.launch_token()], daemon=True).start()
            config = uvicorn.Config(
                guard, log_level="warning", lifespan="off", ws="none", proxy_headers=False, timeout_graceful_shutdown=1
            )
            uvicorn.Server(config).run([listener])


def _listen(port: int | None) -> socket.socket:
    if port is None:
        with suppress(OSError):
            return _listen_on(_USUAL_PORT)
    with wrap_errors(f"port {port}", "cannot be used; choose another `port`", OSError):
        return _listen_on(port or 0)


def _listen_on(port: int) -> socket.socket:
    listener = socket.create_server((_LOOPBACK, port))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # otherwise each small answer waits 40 ms
    return listener
