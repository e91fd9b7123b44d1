import os
import selectors
import ssl
import time
import weakref
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.client import HTTPConnection, HTTPSConnection
from typing import NamedTuple
from urllib.parse import SplitResult

# Well short of when a proxy or a firewall would drop an idle connection.
_IDLE_SECONDS = 4.0


class _Idle(NamedTuple):
    connection: HTTPConnection
    since: float
    process: int


def _close_all(idle: deque[_Idle]) -> None:
    for entry in idle:
        entry.connection.close()


def _is_open(connection: HTTPConnection) -> bool:
    """An idle connection has something to read only if the server has closed it."""
    if not connection.sock:
        return False
    with selectors.DefaultSelector() as selector:
        selector.register(connection.sock, selectors.EVENT_READ)
        return not selector.select(0)


class Connections:
    """Keeps connections open between calls, which urllib does not."""

    def __init__(self, url: SplitResult) -> None:
        self._host = url.netloc
        self._tls = ssl.create_default_context() if url.scheme == "https" else None
        self._idle: deque[_Idle] = deque()
        weakref.finalize(self, _close_all, self._idle)

    @contextmanager
    def use(self, timeout: float) -> Iterator[HTTPConnection]:
        connection = self._take()
        connection.timeout = timeout
        try:
            if connection.sock:
                connection.sock.settimeout(timeout)
            yield connection
        except BaseException:
            connection.close()
            raise
        self._idle.append(_Idle(connection, time.monotonic(), os.getpid()))

    def _take(self) -> HTTPConnection:
        with suppress(IndexError):
            while True:
                connection, since, process = self._idle.pop()
                # After a fork, two processes would read each other's answers.
                if process == os.getpid() and time.monotonic() - since < _IDLE_SECONDS and _is_open(connection):
                    return connection
                connection.close()
        return HTTPSConnection(self._host, context=self._tls) if self._tls else HTTPConnection(self._host)
