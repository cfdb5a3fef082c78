"""Starting a private Ray on this machine, or joining a cluster."""

import logging
import os
import secrets
import socket
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from unittest import mock
from urllib.parse import urlsplit

from explorer.errors import ExplorerError, InputError
from explorer.search.signals import interrupts_held

_QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # or `uv run` would copy the folder and build an environment
}
_LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}  # despite its name, this holds on Linux too
_OBJECT_STORE_BYTES = 200 * 2**20
_LONGEST_TEMP_DIR = 20  # Ray adds some 80 characters to make a socket's path, which may have 103
_CONNECT_TIMEOUT_S = 4.0
_HTTP2_GREETING = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + bytes([0, 0, 0, 4, 0, 0, 0, 0, 0])
_HEAD = "the head node's HOST:PORT, as `ray start --head` prints it (port 6379 by default)"


@contextmanager
def ray_session(address: str | None, workers: int | None) -> Iterator[None]:
    """Be connected to Ray: the caller's own if it is running, else the cluster at `address` or a new one."""
    if "ray" in sys.modules and sys.modules["ray"].is_initialized():
        yield
        return
    with ExitStack() as stack:
        try:
            if address is None:
                stack.enter_context(private_ray_settings())
                _start(stack, workers)
            else:
                _join(stack, address)
            yield
        finally:
            with interrupts_held():
                stack.close()


@contextmanager
def private_ray_settings() -> Iterator[None]:
    """While this holds, a Ray that is started listens on loopback alone, and contacts nothing outside."""
    with _environment({**_QUIET, **_LOOPBACK}):
        from ray._private import node, ray_constants

        # The API server asks three clouds' metadata services who it is, even with the dashboard and usage
        # statistics off, and no setting prevents that. The constants matter if Ray was imported earlier.
        with (
            mock.patch.object(node.Node, "start_api_server", lambda *args, **kwargs: None),
            mock.patch.multiple(ray_constants, ENABLE_RAY_CLUSTER=False, RAY_ENABLE_UV_RUN_RUNTIME_ENV=False),
        ):
            yield


@contextmanager
def _environment(values: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            os.environ.pop(name, None)
        os.environ.update(before)


def _start(stack: ExitStack, workers: int | None) -> None:
    import ray

    parent = tempfile.gettempdir()
    scratch = tempfile.TemporaryDirectory(
        prefix="ray-", dir=parent if len(parent) <= _LONGEST_TEMP_DIR else "/tmp", ignore_cleanup_errors=True
    )
    temp_dir = stack.enter_context(scratch)
    # A token for this sweep alone, or Ray would write one into the user's home folder.
    stack.enter_context(_environment({"RAY_AUTH_TOKEN": secrets.token_hex(32)}))
    stack.callback(_forget_token)
    _forget_token()
    stack.callback(ray.shutdown, wait_for_processes=True)
    try:
        _init(
            address="local",
            num_cpus=workers,
            num_gpus=0,
            resources={"TPU": 0},
            include_dashboard=False,
            object_store_memory=_OBJECT_STORE_BYTES,
            _node_ip_address="127.0.0.1",
            _temp_dir=temp_dir,
        )
    except Exception as error:
        raise ExplorerError(
            f"Ray did not start: {_gist(error)} Use --no-ray to sweep in one process"
        ) from None


def _init(**options: Any) -> None:
    import ray

    # Ray's own handler of SIGTERM would exit at once, in mid-start.
    with interrupts_held(), mock.patch("ray._private.utils.set_sigterm_handler"):
        ray.init(logging_level=logging.ERROR, log_to_driver=False, **options)


def _forget_token() -> None:
    """Ray keeps the first token that a process reads."""
    from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

    AuthenticationTokenLoader.instance().reset_cache()


def _join(stack: ExitStack, address: str) -> None:
    if address != "auto":
        _check_reachable(address)
    stack.enter_context(_environment(_QUIET))
    import ray
    from ray._private.services import find_node_ids
    from ray.exceptions import AuthenticationError

    # Ray itself would wait a minute for a node to appear.
    if not find_node_ids():  # type: ignore[no-untyped-call]
        raise InputError(
            f"--address {address}: no Ray node runs on this machine, and a sweep needs one to join. "
            "Run it on the head node, or with `ray job submit`, or after `ray start --address HOST:PORT`"
        )
    stack.callback(ray.shutdown)
    try:
        with _native_log_hidden():
            _init(address=address)
    except AuthenticationError:
        raise InputError(
            f"--address {address}: the token is missing, or is not this cluster's. Put the head node's "
            "~/.ray/auth_token in RAY_AUTH_TOKEN, or set RAY_AUTH_MODE=disabled if the cluster has none"
        ) from None
    except Exception as error:
        raise ExplorerError(f"cannot join the Ray cluster at {address}: {_gist(error)}") from None


@contextmanager
def _native_log_hidden() -> Iterator[None]:
    """Ray's C++ writes each failure to the standard error descriptor, before raising it."""
    saved = os.dup(2)
    try:
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)


def _gist(error: BaseException) -> str:
    """The first cause of an error, on one line."""
    while error.__cause__ is not None:
        error = error.__cause__
    return " ".join(str(error).split())[:400]


def _check_reachable(address: str) -> None:
    """Fail within seconds on a wrong address, where Ray would retry for minutes."""
    name = f"--address (or RAY_ADDRESS) {address}"
    try:
        parts = urlsplit(f"//{address}")
        host, port = parts.hostname, parts.port
    except ValueError:
        host = port = None
    if "/" in address or not host or not port:
        raise InputError(f"{name} is not an address that a sweep can join. Give {_HEAD}, or `auto`")
    try:
        connection = socket.create_connection((host, port), timeout=_CONNECT_TIMEOUT_S)
    except (OSError, UnicodeError) as error:
        raise InputError(f"{name}: nothing answers there ({error}). Give {_HEAD}") from None
    with connection:
        if os.environ.get("RAY_USE_TLS", "0").lower() not in ("1", "true") and not _speaks_grpc(connection):
            raise InputError(f"{name}: what answers there is not a Ray head. Give {_HEAD}")


def _speaks_grpc(connection: socket.socket) -> bool:
    """Whether the reply to an HTTP/2 greeting is a SETTINGS frame, whose fourth byte is 4."""
    try:
        connection.sendall(_HTTP2_GREETING)
        with connection.makefile("rb") as reply:
            return reply.read(4)[3:] == b"\x04"
    except OSError:
        return False
