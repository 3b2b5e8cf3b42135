"""GitHub and GitLab on loopback, over a real repository. The shapes are those that they publish."""

import hmac
import json
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode

import httpx2

from tests.support.api import parse, unique
from tests.support.programs import eventually

TOKEN = "marker-forge-token"
USERS = {"bot": 1, "writer": 2, "reader": 3, "stranger": 4, "renovate": 5}


class Forge:
    """`faults` maps a pattern of "METHOD path" to a function that answers once in its place."""

    def __init__(self, code):
        self.code, self.lock = code, threading.Lock()
        self.pulls, self.comments, self.statuses, self.faults, self.calls = {}, [], [], {}, []
        forge = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                body = self.rfile.read(int(self.headers.get("content-length", 0)))
                with forge.lock:
                    status, answer, headers = forge.take(self, json.loads(body or "{}"))
                content = json.dumps(answer).encode()
                self.send_response(status)
                for name, value in (headers | {"Content-Length": len(content)}).items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(content)

            do_POST = do_PUT = do_PATCH = do_GET

            def log_message(self, *_):
                pass

        self.http = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.http.server_port}{self.prefix}"
        threading.Thread(target=self.http.serve_forever, args=(0.05,), daemon=True).start()

    def take(self, request, body):
        path, _, query = request.path.removeprefix(self.prefix).partition("?")
        line = f"{request.command} {path}"
        self.calls.append((line, time.time()))
        if request.headers["authorization"] != f"Bearer {TOKEN}":
            return 401, {"message": f"Bad credentials: {request.headers['authorization']}"}, {}

        def answer():
            short = line.replace(self.home, "~")
            for pattern, handler in self.routes().items():
                if match := re.fullmatch(pattern, short):
                    return (*handler(*match.groups(), **dict(parse_qsl(query)), **body), {})[:3]
            return 404, {"message": "Not Found"}, {}

        fault = next((pattern for pattern in self.faults if re.search(pattern, line)), None)
        return self.faults.pop(fault)(answer) if fault else answer()

    def add_comment(self, number, body, by="bot"):
        assert len(body) <= 65536
        made = {"id": len(self.comments) + 1, "number": int(number), "body": body, "by": by}
        self.comments.append(made)
        return 201, self.comment(made)

    def edit_comment(self, id, body):
        found = self.comments[int(id) - 1]
        if found["number"] is None:
            return 404, {"message": "Not Found"}
        found["body"] = body
        return 200, self.comment(found)

    def list_comments(self, number, per_page, page, sort=None):
        size, page = min(int(per_page), 100), int(page)
        rest = [c for c in self.comments if c["number"] == int(number)][size * (page - 1) :]
        return 200, list(map(self.comment, rest[:size])), self.more(page + 1) if rest[size:] else {}

    # What people do.

    def connect(self, api, source_id, token=TOKEN):
        self.api, self.source_id = api, source_id
        self.secret = api.post(f"/sources/{source_id}/hook-secret").hookSecret
        values = {"GIT_HTTPS_TOKEN": token}
        made = api.connect(values, kind="source_git_https_token", displayName=unique("bot"))
        where = {"apiUrl": self.url, "repository": self.repository}
        return {"forge": self.kind, "connectionId": made.id} | where

    def turn_on(self, api, source_id, **more):
        body = self.connect(api, source_id) | more
        return api.call("PUT", f"/sources/{source_id}/pull-request-settings", body).settings

    def commit(self, number, files, **facts):
        """A push that no webhook has told of yet."""
        usual = {"number": number, "title": "Change", "author": "writer", "base": "main"}
        pull = self.pulls.get(number) or usual | {"fork": False, "open": True, "sha": "main"}
        self.code.git("checkout", "-q", "--detach", pull["sha"])
        sha = self.code.commit(files, unique())
        self.code.git("update-ref", self.ref.format(number), sha)
        self.code.git("checkout", "-q", "main")
        self.pulls[number] = pull | facts | {"sha": sha}
        return sha

    def push(self, number, files, by=None, **facts):
        action = "push" if number in self.pulls else "open"
        self.commit(number, files, **facts)
        return self.deliver(self.event(number, action, by or self.pulls[number]["author"]))

    def merge(self, number):
        """Squashed, so the base branch gets a commit that nobody has planned."""
        self.code.git("merge", "-q", "--squash", self.pulls[number]["sha"])
        self.pulls[number]["merged"] = self.code.commit()
        self.close(number)
        return self.pulls[number]["merged"]

    def say(self, number, text, by):
        self.deliver(self.note(number, text, by))

    def close(self, number):
        self.pulls[number]["open"] = False
        return self.deliver(self.event(number, "close", "writer"))

    def deliver(self, event, id=None, secret=None, status=202):
        content, headers = self.sealed(json.dumps(event), id or unique(), secret or self.secret)
        url = f"{self.api.url}/hooks/sources/{self.source_id}"
        answer = httpx2.post(
            url, content=content, headers=headers, trust_env=False, timeout=120, verify=False
        )
        assert answer.status_code == status, answer.text
        return parse(answer.text).get("pullRequestId")

    # What people see.

    def ours(self, number):
        return [c["body"] for c in self.comments if (c["number"], c["by"]) == (number, "bot")]

    def status(self, sha):
        return next((item for item in reversed(self.statuses) if item["sha"] == sha), {})

    def until(self, id, status, says=None):
        """The pull request, once Takosumi has caught up with its commit and told the forge."""

        def look():
            pull = self.api.get(f"/pull-requests/{id}").pullRequest
            sha = self.pulls[pull.number]["sha"]
            is_told = says is None or (
                says in self.status(sha).get("description", "")
                and all(says in body and sha[:10] in body for body in self.ours(pull.number))
                and (self.ours(pull.number) or not (pull.plans or status == "waiting"))
            )
            return (pull.status, pull.get("headCommit")) == (status, sha) and is_told and pull

        return eventually(look, f"{status}: {says}", 60)


class GitHub(Forge):
    kind, prefix, repository = "github", "/api/v3", "team/infra"
    home, ref = "/repos/team/infra", "refs/pull/{}/head"
    failed, cancelled = "failure", "error"

    def routes(self):
        return {
            "GET /user": lambda: (200, self.user("bot")),
            "GET ~": lambda: (200, self.repo()),
            "GET /repositories/10": lambda: (200, self.repo()),
            r"GET ~/pulls/(\d+)": lambda n: (200, self.pull(int(n))),
            r"GET ~/collaborators/(\w+)/permission": self.permission,
            r"POST ~/statuses/(\w+)": self.set_status,
            r"GET ~/issues/(\d+)/comments": self.list_comments,
            r"POST ~/issues/(\d+)/comments": self.add_comment,
            r"PATCH ~/issues/comments/(\d+)": self.edit_comment,
        }

    def user(self, name):
        return {"login": name, "id": USERS[name], "type": "User"}

    def repo(self, fork=False):
        name = "stranger/infra" if fork else self.repository
        return {"id": 10 + fork, "full_name": name, "fork": fork, "default_branch": "main"}

    def comment(self, made):
        return {"id": made["id"], "body": made["body"], "user": self.user(made["by"])}

    def more(self, page):
        return {"Link": f'<{self.url}/repositories/10/issues/1/comments?page={page}>; rel="next"'}

    def limited(self, until):
        headers = {"x-ratelimit-remaining": 0, "x-ratelimit-reset": until}
        return 403, {"message": "API rate limit exceeded for user ID 1."}, headers

    def permission(self, name):
        level = {"writer": "write", "reader": "read"}.get(name, "none")
        return 200, {"permission": level, "role_name": level, "user": self.user(name)}

    def set_status(self, sha, state, context, description, target_url):
        assert state in ("error", "failure", "pending", "success") and len(description) <= 140
        made = {"state": state, "name": context, "description": description, "url": target_url}
        self.statuses.append(made | {"sha": sha})
        return 201, made

    def pull(self, number):
        pull = self.pulls[number]
        return {
            "number": number,
            "state": "open" if pull["open"] else "closed",
            "title": pull["title"],
            "html_url": f"https://forge.example.test/team/infra/pull/{number}",
            "user": self.user(pull["author"]),
            "head": {"ref": "change", "sha": pull["sha"], "repo": self.repo(pull["fork"])},
            "base": {"ref": pull["base"], "repo": self.repo()},
            "merged": "merged" in pull,
            "merge_commit_sha": pull.get("merged", "f" * 40),  # of a test merge, until then
        }

    def note(self, number, text, by):
        return {
            "action": "created",
            "issue": {"number": number, "pull_request": {"url": "x"}},
            "comment": {"id": 1, "body": text, "user": self.user(by)},
            "repository": self.repo(),
            "sender": self.user(by),
        }

    def event(self, number, action, by):
        names = {"open": "opened", "push": "synchronize", "close": "closed", "edit": "edited"}
        return {
            "action": names[action],
            "number": number,
            "pull_request": self.pull(number),
            "repository": self.repo(),
            "sender": self.user(by),
        } | ({"after": self.pulls[number]["sha"]} if action == "push" else {})

    def sealed(self, text, id, secret):
        kinds = {"comment": "issue_comment", "merge_group": "merge_group"}
        content = urlencode({"payload": text}).encode()
        return content, {
            "Content-Type": "application/x-www-form-urlencoded",
            "X-GitHub-Event": next(
                (v for k, v in kinds.items() if k in json.loads(text)), "pull_request"
            ),
            "X-GitHub-Delivery": id,
            "X-Hub-Signature-256": "sha256="
            + hmac.digest(secret.encode(), content, "sha256").hex(),
        }


class GitLab(Forge):
    kind, prefix, repository = "gitlab", "/api/v4", "team/ops/infra"
    home, ref = "/projects/team%2Fops%2Finfra", "refs/merge-requests/{}/head"
    failed, cancelled = "failed", "canceled"

    def routes(self):
        return {
            "GET /user": lambda: (200, self.user("bot")),
            "GET ~": lambda: (200, self.project()),
            "GET /projects/10": lambda: (200, self.project()),
            r"GET ~/repository/commits/(\w+)": self.read_commit,
            r"GET ~/merge_requests/(\d+)": lambda n: (200, self.merge_request(int(n))),
            r"GET ~/members/all/(\d+)": self.member,
            r"POST ~/statuses/(\w+)": self.set_status,
            r"GET ~/merge_requests/(\d+)/notes": self.list_comments,
            r"POST ~/merge_requests/(\d+)/notes": self.add_comment,
            r"PUT ~/merge_requests/\d+/notes/(\d+)": self.edit_comment,
        }

    def user(self, name):
        return {"id": USERS[name], "username": name, "name": name.title(), "state": "active"}

    def project(self):
        return {"id": 10, "path_with_namespace": self.repository, "default_branch": "main"}

    def comment(self, made):
        author = self.user(made["by"])
        return {"id": made["id"], "body": made["body"], "author": author, "system": False}

    def more(self, page):
        return {"X-Next-Page": page}

    def limited(self, until):
        wait = int(until - time.time()) + 1
        return 429, "Retry later", {"Retry-After": wait, "RateLimit-Reset": until}

    def member(self, id):
        for name, level in (("writer", 30), ("reader", 20)):
            if USERS[name] == int(id):
                return 200, self.user(name) | {"access_level": level}
        return 404, {"message": "404 Not found"}

    def set_status(self, sha, state, name, ref, description, target_url, pipeline_id=None):
        assert state in ("pending", "running", "success", "failed", "canceled")
        was = self.status(sha).get("state")
        if (was, state) in {("pending",) * 2, ("running",) * 2, ("running", "pending")}:
            return 400, {"message": f"Cannot transition status via :enqueue from :{was}"}
        made = {"state": state, "name": name, "description": description, "url": target_url}
        self.statuses.append(made | {"sha": sha, "ref": ref, "pipeline": pipeline_id})
        return 201, made

    def read_commit(self, sha):
        return 200, {
            "id": sha,
            "parent_ids": self.code.git("log", "-1", "--format=%P", sha).split(),
        }

    def note(self, number, text, by):
        about = {"note": text, "noteable_type": "MergeRequest", "action": "create"}
        event = {"object_kind": "note", "user": self.user(by), "project": self.project()}
        return event | {"object_attributes": about, "merge_request": {"iid": number}}

    def merge_request(self, number):
        pull = self.pulls[number]
        return {
            "iid": number,
            "state": "opened" if pull["open"] else "merged" if "merged" in pull else "closed",
            "squash_commit_sha": pull.get("merged"),
            "head_pipeline": pull.get("pipeline"),
            "title": pull["title"],
            "web_url": f"https://forge.example.test/team/ops/infra/-/merge_requests/{number}",
            "author": self.user(pull["author"]),
            "sha": pull["sha"],
            "source_branch": "change",
            "target_branch": pull["base"],
            "source_project_id": 10 + pull["fork"],
            "target_project_id": 10,
        }

    def event(self, number, action, by):
        about = {
            "iid": number,
            "action": {"open": "open", "close": "merge"}.get(action, "update"),
            "last_commit": {"id": self.pulls[number]["sha"]},
        }
        return {
            "object_kind": "merge_request",
            "user": self.user(by),
            "project": self.project(),
            "object_attributes": about | ({"oldrev": "1" * 40} if action == "push" else {}),
        }

    def sealed(self, text, id, secret):
        name = (
            "Note Hook" if json.loads(text).get("object_kind") == "note" else "Merge Request Hook"
        )
        event = {"X-Gitlab-Event": name, "Content-Type": "application/json"}
        return text, event | {"X-Gitlab-Token": secret, "Idempotency-Key": id}
