"""A stand-in for GitHub on loopback: the REST routes that the Action calls, git over HTTP, and LFS.

As a script, `server.py STATE.json COMMAND...` serves while the command runs, with `{url}` in it filled in.
"""

import json
import os
import re
import subprocess
import sys
import threading
from base64 import b64encode
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

TOKEN = "fake-token"
BASIC = "Basic " + b64encode(f"x-access-token:{TOKEN}".encode()).decode()
REPOSITORY = "team/data"
BOT = {"login": "github-actions[bot]", "type": "Bot"}


@dataclass
class State:
    origin: str = ""  # the bare repository
    pulls: list = field(default_factory=list)  # each with its "reviews" and "commits"
    comments: list = field(default_factory=list)
    permissions: dict = field(default_factory=lambda: {"author": "admin", "keeper": "write"})
    user: dict | None = None  # the token's owner, if it is a person's
    refused: list = field(default_factory=list)  # the methods that get a 403
    limits: dict = field(default_factory=dict)  # by a route's end: its next replies' status, headers, message
    calls: list = field(default_factory=list)

    def answer(self, method, path, body):
        self.calls.append(f"{method} {path}")
        if method in self.refused or (path == "/user" and not self.user):
            return 403, {"message": "Resource not accessible by integration"}
        if len(body.get("body", "")) > 65_536:
            return 422, {"message": "Body is too long"}
        pulls = {str(pull["number"]): pull for pull in self.pulls}
        match [method, *path.removeprefix(f"/repos/{REPOSITORY}").split("/")[1:]]:
            case ["GET", "user"]:
                return 200, self.user
            case ["GET", "pulls", number]:
                return 200, pulls[number]
            case ["GET", "pulls", number, "reviews"]:
                return 200, pulls[number]["reviews"]
            case ["GET", "commits", commit, "pulls"]:
                return 200, [pull for pull in self.pulls if commit in pull["commits"]]
            case ["GET", "collaborators", login, "permission"]:
                return 200, {"permission": self.permissions.get(login, "read")}
            case ["GET", "issues", _, "comments"]:
                return 200, self.comments
            case ["POST", "issues", _, "comments"]:
                self.comments.append({"id": len(self.comments), "user": self.user or BOT, **body})
                return 201, self.comments[-1]
            case ["PATCH", "issues", "comments", number]:
                self.comments[int(number)].update(body)
                return 200, self.comments[int(number)]
        return 404, {"message": "Not Found"}


class Handler(BaseHTTPRequestHandler):
    def respond(self):
        url = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        git_path = re.fullmatch(rf"/{REPOSITORY}\.git(/.*)", url.path)
        if self.headers.get_all("Authorization") != [BASIC if git_path else f"Bearer {TOKEN}"]:
            self.reply(401, b"{}")
        elif not git_path:
            self.rest(url, body)
        elif git_path[1].startswith("/info/lfs/"):
            self.lfs(git_path[1].rpartition("/")[2], body)
        else:
            self.git(git_path[1], url.query, body)

    do_GET = do_POST = do_PATCH = respond

    def rest(self, url, body):
        if self.headers["X-GitHub-Api-Version"] != "2022-11-28":
            return self.reply(400, b'{"message": "These are the routes of version 2022-11-28"}')
        if limits := self.server.state.limits.get(f"{self.command} {url.path.rpartition('/')[2]}"):
            status, headers, message = limits.pop(0)
            return self.reply(status, json.dumps({"message": message}).encode(), headers=headers)
        status, answer = self.server.state.answer(self.command, url.path, json.loads(body or "{}"))
        if isinstance(answer, list):
            query = dict(parse_qsl(url.query))
            size, page = min(int(query.get("per_page", 30)), 100), int(query.get("page", 1))
            answer = answer[(page - 1) * size : page * size]
        self.reply(status, json.dumps(answer).encode())

    def lfs(self, name, body):
        if name != "batch":
            stored = Path(self.server.state.origin, "lfs", "objects", name[:2], name[2:4], name)
            return self.reply(200, stored.read_bytes(), "application/octet-stream")
        home = f"http://{self.headers['Host']}/{REPOSITORY}.git/info/lfs"
        asked = json.loads(body)["objects"]
        objects = [it | {"actions": {"download": {"href": f"{home}/{it['oid']}"}}} for it in asked]
        self.reply(200, json.dumps({"objects": objects}).encode(), "application/vnd.git-lfs+json")

    def git(self, path, query, body):
        env = os.environ | {
            "GIT_PROJECT_ROOT": self.server.state.origin,
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_TEST_ASSUME_DIFFERENT_OWNER": "0",
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "REQUEST_METHOD": self.command,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
        }
        output = subprocess.run(["git", "http-backend"], input=body, env=env, capture_output=True).stdout
        headers, _, content = output.partition(b"\r\n\r\n")
        self.reply(200, content, re.search(r"Content-Type: (\S+)", headers.decode())[1])

    def reply(self, status, content, kind="application/json", headers=None):
        self.send_response(status)
        for name, value in (headers or {}).items():
            self.send_header(name, value)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *args):
        pass


@contextmanager
def serving(state):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.state = state
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


if __name__ == "__main__":
    file = Path(sys.argv[1])
    state = State(**json.loads(file.read_text()))
    with serving(state) as url:
        code = subprocess.run([word.replace("{url}", url) for word in sys.argv[2:]]).returncode
    file.write_text(json.dumps(asdict(state)))
    sys.exit(code)
