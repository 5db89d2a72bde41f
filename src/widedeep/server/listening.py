"""The socket, and the server on it."""

import ipaddress
import socket

import uvicorn

from widedeep.server.app import create_app
from widedeep.server.following import Follower
from widedeep.support.errors import InputError
from widedeep.support.terminal import say, warn

_KEEP_ALIVE_SECONDS = 75  # longer than a load balancer's, which would otherwise send into a closing connection
_LAST_ANSWERS_SECONDS = 20


def bound_socket(host: str, port: int) -> socket.socket:
    """It doesn't listen yet, so callers are turned away, not left waiting, until the model has loaded."""
    listener = None
    try:
        # asyncio turns off Nagle's delay of 40 ms only on sockets that name their protocol.
        family, kind, protocol, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.socket(family, kind, protocol)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
    except (OSError, UnicodeError) as error:
        if listener:
            listener.close()
        cause = getattr(error, "strerror", error)
        raise InputError(f"Can't listen on {host}, port {port}: {cause}. Give another --port or --host.") from None
    return listener


def make_server(follower: Follower, listener: socket.socket) -> uvicorn.Server:
    """Start listening. `run([listener])` then answers until SIGINT or SIGTERM, and finishes what it has begun."""
    host, port = listener.getsockname()[:2]
    config = uvicorn.Config(
        create_app(follower),
        log_level="warning",
        access_log=False,
        lifespan="off",
        ws="none",
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=_LAST_ANSWERS_SECONDS,
    )
    try:
        listener.listen(config.backlog)
    except OSError as error:  # another server took the port while the model loaded
        raise InputError(f"Can't listen on {host}, port {port}: {error.strerror}. Give another --port.") from None
    if not ipaddress.ip_address(host).is_loopback:
        warn("Other machines can reach this server, and it asks for no login.")
    say(f"Serving {follower.served} at http://{f'[{host}]' if ':' in host else host}:{port}/invocations")
    return uvicorn.Server(config)
