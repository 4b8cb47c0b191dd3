"""Downloading a wheel without an installer, from the index that pip or uv is configured to use."""

import os
import ssl
import sys
import tomllib
from configparser import RawConfigParser
from pathlib import Path
from typing import Any

from unearth import PackageFinder, TargetPython
from unearth.auth import MultiDomainBasicAuth
from unearth.fetchers import PyPIClient

_DEFAULT_INDEX = PackageFinder().sources[0]["url"]  # what pip and uv use too, unless told otherwise


def download_wheel(requirement: str) -> bytes:
    """The wheel for Python 3.11 on Linux, whatever this system is. Raises `OSError` where no index has it."""
    pip = _pip_settings()
    indexes = _index_urls(pip)
    find_links = pip.get("find-links", "").split() + os.environ.get("UV_FIND_LINKS", "").replace(",", " ").split()
    find_links = [link for link in map(os.path.expanduser, find_links) if "://" in link or Path(link).exists()]
    if not indexes and not find_links:
        raise OSError("package indexes are turned off")
    with PyPIClient(
        trusted_hosts=pip.get("trusted-host", "").split() + os.environ.get("UV_INSECURE_HOST", "").split(),
        verify=ssl.create_default_context(cafile=os.path.expanduser(pip["cert"])) if "cert" in pip else True,  # noqa: PTH111
        proxy=pip.get("proxy"),
        auth=MultiDomainBasicAuth(prompting=False, index_urls=indexes),
        timeout=60,
        follow_redirects=True,
    ) as client:
        finder = PackageFinder(
            client,  # type: ignore[arg-type]  # unearth's client does not match its own protocol
            index_urls=indexes,
            find_links=find_links,
            target_python=TargetPython((3, 11), ["cp311"], "cp", ["manylinux_2_28_x86_64"]),
            only_binary=[":all:"],
        )
        package = finder.find_best_match(requirement, allow_yanked=True).best
        if package is None:
            raise OSError("no configured package index has it")
        response = client.get(package.link.normalized)
        if response.is_error:  # the client's own message would show a password in the URL
            raise OSError(f"the package index answered {response.status_code}")
        return response.content


def _index_urls(pip: dict[str, str]) -> list[str]:
    """Every index of both tools. PyPI is asked only where neither of them replaces it."""
    uv, environment = _uv_settings(), os.environ
    if RawConfigParser.BOOLEAN_STATES.get(pip.get("no-index", "").lower()) or uv.get("no-index"):
        return []
    main = [
        pip.get("index-url"),
        environment.get("UV_DEFAULT_INDEX") or environment.get("UV_INDEX_URL"),
        uv.get("index-url"),
        *(index["url"] for index in uv.get("index", []) if index.get("default")),
    ]
    extra = [
        *pip.get("extra-index-url", "").split(),
        *environment.get("UV_INDEX", "").split(),
        *environment.get("UV_EXTRA_INDEX_URL", "").split(),
        *uv.get("extra-index-url", []),
        *(index["url"] for index in uv.get("index", []) if not index.get("default")),
    ]
    return [_without_name(url) for url in ([url for url in main if url] or [_DEFAULT_INDEX]) + extra]


def _without_name(index: str) -> str:
    """uv accepts `name=url`."""
    name, _, url = index.partition("=")
    return url if url and ":" not in name else index


def _config_folders() -> list[Path]:
    """The system's and then the user's, on Linux, macOS and Windows."""
    environment, home = os.environ, Path.home()
    folders: list[str | Path | None] = [
        *environment.get("XDG_CONFIG_DIRS", "/etc/xdg").split(os.pathsep),
        "/Library/Application Support",
        environment.get("PROGRAMDATA"),
        home / "Library/Application Support",
        environment.get("XDG_CONFIG_HOME", home / ".config"),
        environment.get("APPDATA"),
    ]
    return [Path(folder) for folder in folders if folder]


def _pip_settings() -> dict[str, str]:
    """From pip's configuration files and `PIP_*` variables. Later ones take precedence."""
    name, parser = "pip.ini" if os.name == "nt" else "pip.conf", RawConfigParser()
    chosen = os.environ.get("PIP_CONFIG_FILE", "")
    if chosen != os.devnull:
        configured = (folder / "pip" for folder in _config_folders())
        folders = [Path("/etc"), Path.home() / ".pip", *configured, Path(sys.prefix)]
        parser.read([*(folder / name for folder in folders), chosen])
    items = [
        item for section in ("global", "install", "download") if section in parser for item in parser.items(section)
    ]
    items += [(key.removeprefix("PIP_"), value) for key, value in os.environ.items() if key.startswith("PIP_")]
    return {key.lower().replace("_", "-"): value for key, value in items if value}


def _uv_settings() -> dict[str, Any]:
    files = [folder / "uv/uv.toml" for folder in (Path("/etc"), *_config_folders())]
    settings: dict[str, Any] = {}
    for file in (*files, Path(os.environ.get("UV_CONFIG_FILE", ""))):
        if file.is_file():
            table = tomllib.loads(file.read_text("utf-8"))
            settings |= table | table.get("pip", {})
    return settings
