"""Running the routes under uvicorn."""

import ipaddress
import socket
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

import uvicorn

from widedeep.server.app import create_app
from widedeep.server.following import Follower
from widedeep.server.request_log import RequestLog
from widedeep.support.errors import InputError
from widedeep.support.terminal import say, warn

_KEEP_ALIVE_SECONDS = 75  # longer than a load balancer's, which would otherwise send into a closing connection
_SHUTDOWN_SECONDS = 20


@contextmanager
def listening(
    load: Callable[[], Follower], host: str, port: int, open_log: Callable[[], RequestLog | None] = lambda: None
) -> Iterator[tuple[uvicorn.Server, socket.socket]]:
    """Take the port, `load` the model, and yield a server with its socket. `server.run([socket])` then answers."""
    config = uvicorn.Config(
        lambda: create_app(follower, log),
        host,
        port,
        factory=True,
        log_config=None,  # its own would close the handlers of the whole process
        log_level="warning",
        access_log=False,
        lifespan="on",
        ws="none",
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
    )
    refusal = InputError(f"Can't listen on {host}, port {port}.", fix="Give another --port or --host")
    try:
        listener = config.bind_socket()  # first, so that a taken port is refused at once
    except (SystemExit, TypeError):  # uvicorn has printed the reason, or the host's name can't be encoded
        raise refusal from None
    # Connections inherit this. Before uvicorn 0.58, each answer would wait 40 ms for Nagle's algorithm.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with listener, (follower := load()).following(), ExitStack() as stack:
        if (log := open_log()) and log.shadow:
            stack.enter_context(log.shadow.following())
        try:
            listener.listen(config.backlog)
        except OSError:  # another server took the port while the model loaded
            raise refusal from None
        host, port = listener.getsockname()[:2]
        if not ipaddress.ip_address(host).is_loopback:
            warn("Other machines can reach this server, and it asks for no login.")
        say(f"Serving {follower.served} at http://{f'[{host}]' if ':' in host else host}:{port}/invocations")
        if log:
            say(f"Logging to {log.folder}" + (f", with {log.shadow.served} as the shadow." if log.shadow else "."))
        yield uvicorn.Server(config), listener
