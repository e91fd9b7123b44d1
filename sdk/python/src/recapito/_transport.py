import json
import random
import re
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from http.client import HTTPException, HTTPResponse
from ssl import SSLEOFError
from typing import Generic, TypedDict, TypeVar, cast
from urllib.parse import quote, urlencode, urlsplit

from ._connections import Connections

Row = TypeVar("Row")

_FIRST_PAUSE = 0.2
_LONGEST_PAUSE = 10.0


class CallOptions(TypedDict, total=False):
    tenant: str
    idempotency_key: str
    """A key of your own makes a POST safe to repeat after your process restarts too. By default it is random."""


class Page(TypedDict, Generic[Row]):
    data: list[Row]
    nextCursor: str | None


class RecapitoError(Exception):
    """A call that failed. Its status is 0 if no answer came, and its code is None unless Recapito itself refused the call."""

    def __init__(self, message: str, status: int = 0, code: str | None = None, retry_after: float = 0) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.retry_after = retry_after


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    query: Mapping[str, str | int | list[str] | None] = field(default_factory=dict)
    body: Mapping[str, object] | None = None
    repeatable: bool = True


class Rows(Generic[Row]):
    """Every row of a list. Each page is fetched when it is reached."""

    def __init__(self, call: Callable[[Request, CallOptions], object], request: Request, options: CallOptions) -> None:
        self._call = call
        self._request = request
        self._options = options

    def page(self) -> Page[Row]:
        """Fetch only the first page."""
        return cast(Page[Row], self._call(self._request, self._options))

    def __iter__(self) -> Iterator[Row]:
        query = {**self._request.query, "limit": self._request.query["limit"] or 200}
        while True:
            page = Rows[Row](self._call, replace(self._request, query=query), self._options).page()
            yield from page["data"]
            if page["nextCursor"] is None:
                return
            query["cursor"] = page["nextCursor"]


def segment(name: str) -> str:
    """Refuse an id that would lead to another path."""
    if name in (None, "", ".", ".."):
        raise ValueError(f"{name!r} is not an id")
    return quote(str(name), safe="")


def _refusal(response: HTTPResponse, content: bytes) -> RecapitoError:
    asked = response.getheader("Retry-After", "")
    retry_after = int(asked) if asked.isdecimal() else 0
    try:
        body = json.loads(content)
        return RecapitoError(body["message"], response.status, body["code"], retry_after)
    except (ValueError, KeyError, TypeError):
        location = response.getheader("Location")
        detail = f"and pointed to {location}" if location else "but not as Recapito does"
        return RecapitoError(f"the server answered {response.status}, {detail}", response.status, None, retry_after)


def _may_pass(error: RecapitoError) -> bool:
    return error.status in (0, 408, 429) or error.status >= 502


class Transport:
    """Sends calls, and repeats them where that cannot do anything twice."""

    def __init__(self, url: str, key: str, *, tenant: str | None = None, attempts: int = 6, timeout: float = 30) -> None:
        """A platform key or the admin key needs a tenant, here or on each call. Timeout is how many seconds the server may be silent."""
        parts = urlsplit((url or "").strip().rstrip("/"))
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.username:
            raise ValueError("url must be the server's, such as https://webhooks.example.com")
        self._key = (key or "").strip()
        if not re.fullmatch("[!-~]+", self._key):
            raise ValueError("key must be an API key, on one line")
        self._host = parts.netloc
        self._prefix = parts.path
        self._connections = Connections(parts)
        self._tenant = tenant
        self._attempts = attempts
        self._timeout = timeout

    def _call(self, request: Request, options: CallOptions) -> object:
        headers = self._headers(request, options)
        body = (
            None if request.body is None else json.dumps(request.body, ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode()
        )
        attempt = 1
        while True:
            try:
                return self._send(request, headers, body)
            except RecapitoError as error:
                if not request.repeatable or attempt >= self._attempts or not _may_pass(error):
                    raise
                asked = error.retry_after
            time.sleep(min(max(asked, _FIRST_PAUSE * 2 ** (attempt - 1) * random.uniform(1, 1.25)), _LONGEST_PAUSE))
            attempt += 1

    def _send(self, request: Request, headers: dict[str, bytes], body: bytes | None) -> object:
        query = urlencode({name: value for name, value in request.query.items() if value is not None}, doseq=True)
        wait_ms = (request.body or {}).get("waitMs")
        try:
            with self._connections.use(self._timeout + (wait_ms / 1000 if isinstance(wait_ms, int) else 0)) as connection:
                with suppress(BrokenPipeError, ConnectionResetError, SSLEOFError):  # a refusal can come before a large body is sent
                    connection.request(request.method, self._prefix + request.path + (query and "?" + query), body, headers)
                response = connection.getresponse()
                content = response.read()
        except (OSError, HTTPException) as error:
            raise RecapitoError(f"no answer from {self._host}: {error!r}") from error
        if response.status == 204:
            return None
        if response.status // 100 == 2:
            with suppress(ValueError):
                return content.decode() if request.path == "/metrics" else json.loads(content)
        raise _refusal(response, content)

    def _headers(self, request: Request, options: CallOptions) -> dict[str, bytes]:
        if unknown := options.keys() - CallOptions.__annotations__.keys():  # a mistyped filter would otherwise match everything
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
        headers = {"Authorization": f"Bearer {self._key}", "Content-Type": "application/json"}
        if (tenant := options.get("tenant", self._tenant)) is not None:
            headers["X-Tenant-Id"] = str(tenant)
        if key := options.get("idempotency_key"):
            headers["Idempotency-Key"] = str(key)
        elif request.method == "POST" and request.repeatable and not (request.body or {}).get("idempotencyKey"):
            headers["Idempotency-Key"] = str(uuid.uuid4())
        return {name: value.encode() for name, value in headers.items()}
