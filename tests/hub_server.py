"""As much of the Hugging Face Hub as its client needs to push and fetch a model."""

import base64
import hashlib
import json
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TOKEN = "hf_right"


class Hub(ThreadingHTTPServer):
    """`repos` maps an id to whether it is private, and its commits: a hash to the files."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url, self.repos, self.blobs, self.break_uploads = f"http://127.0.0.1:{self.server_port}", {}, {}, False


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self, body, status=200, headers=()):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **dict(headers)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body * (self.command != "HEAD"))

    @property
    def trusted(self):
        return self.headers.get("Authorization") == f"Bearer {TOKEN}"

    @property
    def body(self):
        return self.rfile.read(int(self.headers["Content-Length"]))

    def do_PUT(self):
        content = self.body
        if self.server.break_uploads:
            return self.answer({"error": "The upload was cut short"}, 400)
        self.server.blobs[hashlib.sha256(content).hexdigest()] = content
        self.answer({})

    def do_POST(self):
        hub, body = self.server, self.body
        if not self.trusted:
            return self.answer({"error": "Invalid credentials"}, 401)
        if match := re.match(r"/api/models/(.+)/commit/main", self.path):
            files, lines = {}, [json.loads(line) for line in body.splitlines()]
            for entry in (line["value"] for line in lines if line["key"] != "header"):
                files[entry["path"]] = hub.blobs[entry["oid"]] if "oid" in entry else base64.b64decode(entry["content"])
            hub.repos[match[1]]["commits"][oid := hashlib.sha1(body).hexdigest()] = files
            return self.answer({"commitOid": oid, "commitUrl": f"{hub.url}/{match[1]}/commit/{oid}"})
        asked = json.loads(body)
        if self.path == "/api/repos/create":
            if (name := f"{asked['organization']}/{asked['name']}") in hub.repos:
                return self.answer({"error": "You already created this model repo"}, 409)
            hub.repos[name] = {"private": asked.get("private", asked.get("visibility") == "private"), "commits": {}}
            return self.answer({"url": f"{hub.url}/{name}"})
        if "/preupload/" in self.path:
            modes = {file["path"]: "lfs" if "safetensors" in file["path"] else "regular" for file in asked["files"]}
            return self.answer(
                {"files": [{"path": p, "uploadMode": m, "shouldIgnore": False} for p, m in modes.items()]}
            )
        upload = {"actions": {"upload": {"href": f"{hub.url}/upload"}}}
        self.answer({"transfer": "basic", "objects": [one | upload for one in asked.get("objects", ())]})

    def do_GET(self):
        name, revision, file = re.match(
            r"(?:/api/models)?/([^/]+/[^/?]+)(?:/resolve/(\w+)/([^?]+))?", self.path
        ).groups()
        repo = self.server.repos.get(name)
        if not repo or (repo["private"] and not self.trusted):
            return self.answer({"error": "Repository not found"}, 401, {"X-Error-Code": "RepoNotFound"})
        if not file:
            return self.answer({"id": name, "private": repo["private"]})
        commit = list(repo["commits"])[-1] if revision == "main" else revision
        if commit not in repo["commits"]:
            return self.answer({"error": "Revision not found"}, 404, {"X-Error-Code": "RevisionNotFound"})
        if (content := repo["commits"][commit].get(file)) is None:
            return self.answer({"error": "The download was cut short"}, 400)
        self.answer(content, 200, {"X-Repo-Commit": commit, "ETag": hashlib.sha256(content).hexdigest()})

    do_HEAD = do_GET
