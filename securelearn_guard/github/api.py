"""GitHub's REST API, as far as the Action needs it, and its one comment on a pull request."""

import json
import math
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from http.client import HTTPException
from itertools import count
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import Request, urlopen

VERSION = "2022-11-28"  # the next one has no `merge_commit_sha`
PAGE = 100
TIMEOUT = 30  # seconds
PAUSES = (1, 3)  # seconds before each further try of a read that the server or the network failed
RATE_LIMIT_PAUSE = 60  # seconds; what GitHub asks for where it names no time
LONGEST_WAIT = 300  # seconds that one call may spend on a rate limit


class ApiError(Exception):
    """A call that failed. GitHub answers 403 both to a missing permission and at a rate limit."""

    def __init__(self, call: str, cause: Exception) -> None:
        self.status = cause.code if isinstance(cause, HTTPError) else None
        self.retry_after = _retry_after(cause) if isinstance(cause, HTTPError) else None
        limit = f"GitHub's rate limit is reached, for {math.ceil((self.retry_after or 0) / 60)} min"
        super().__init__(f"{call}: {limit if self.retry_after else cause}")

    @property
    def is_forbidden(self) -> bool:
        """Whether the token lacks a permission."""
        return self.status == 403 and not self.retry_after


def _retry_after(response: HTTPError) -> float | None:
    """The seconds to wait, at least one, if the response is a rate limit."""
    if response.code not in (403, 429):
        return None
    after, reset = (response.headers.get(name, "") for name in ("retry-after", "x-ratelimit-reset"))
    if after.isdecimal():
        return max(int(after), 1)
    if response.headers.get("x-ratelimit-remaining") == "0" and reset.isdecimal():
        return max(int(reset) - time.time(), 0) + 1
    with suppress(OSError, HTTPException):
        if response.code == 429 or after or b"rate limit" in response.read().lower():
            return RATE_LIMIT_PAUSE
    return None


@dataclass(frozen=True)
class Api:
    """A path that does not start with a slash is within the repository."""

    url: str
    repository: str
    token: str = field(repr=False)

    def get(self, path: str) -> Any:
        for pause in PAUSES:
            try:
                return self.send("GET", path)
            except ApiError as error:
                if error.status and error.status < 500:
                    raise
                time.sleep(pause)
        return self.send("GET", path)

    def items(self, path: str) -> Iterator[Any]:
        for page in count(1):
            found = self.get(f"{path}?per_page={PAGE}&page={page}")
            yield from found
            if len(found) < PAGE:
                return

    def send(self, method: str, path: str, **body: str) -> Any:
        """Waits out a rate limit. That is safe for a write too, since GitHub has not acted on it."""
        waited = 0.0
        while True:
            try:
                return self._call(method, path, body)
            except ApiError as error:
                pause = max(error.retry_after or 0, waited)  # doubles, if the limit lasts
                if not error.retry_after or waited + pause > LONGEST_WAIT:
                    raise
                time.sleep(pause)
                waited += pause

    def _call(self, method: str, path: str, body: dict[str, str]) -> Any:
        url = self.url + (path if path.startswith("/") else f"/repos/{self.repository}/{path}")
        headers = {
            "Accept": "application/vnd.github+json",
            "Content-Type": "application/json",
            "X-GitHub-Api-Version": VERSION,
        }
        request = Request(url, json.dumps(body).encode() if body else None, headers, method=method)
        request.add_unredirected_header("Authorization", f"Bearer {self.token}")
        try:
            with urlopen(request, timeout=TIMEOUT) as response:
                return json.load(response)
        except (OSError, HTTPException, ValueError) as error:
            raise ApiError(f"{method} {path}", error) from error


def keep_comment(api: Api, number: int, name: str, text: str, *, create: bool) -> None:
    """`name` tells apart several uses of the Action. Without `create`, only an earlier comment changes."""
    marker = f"<!-- securelearn-guard: {quote(name)} -->\n"
    marked = (it for it in api.items(f"issues/{number}/comments") if (it["body"] or "").startswith(marker))
    if ours := next((comment for comment in marked if _is_ours(api, comment["user"])), None):
        if ours["body"].strip() != (marker + text).strip():
            api.send("PATCH", f"issues/comments/{ours['id']}", body=marker + text)
    elif create:
        api.send("POST", f"issues/{number}/comments", body=marker + text)


def _is_ours(api: Api, author: Any) -> bool:
    """Anyone can paste the marker, and could then edit the verdict that we wrote into their comment."""
    if not author:
        return False
    try:
        return bool(author["login"] == api.get("/user")["login"])
    except ApiError as error:
        if not error.is_forbidden:
            raise
        return bool(author["type"] == "Bot")  # a workflow's or an app's token may not ask who it is
