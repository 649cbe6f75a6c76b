"""Keep one comment on a pull request up to date."""

from typing import Any
from urllib.parse import quote

from securelearn_guard.github.api import Api, ApiError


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
