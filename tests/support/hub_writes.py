"""The plain hub's write routes."""

import base64
import hashlib
import json
from urllib.parse import quote

from support.http_server import Response
from support.hub_faults import Refusal
from support.hub_repo import belongs_in_lfs

# The Hub gives a commit a minute, and its own uploaders stop here.
MAX_COMMIT_OPERATIONS = 1000


class WriteRoutes:
    """A part of `PlainHub`."""

    def _require_writer(self, request, owner, pull_request=False):
        account = self._account(request)
        if not account:
            raise Refusal(401, "Invalid username or password.")
        owners = [account["name"], *account["orgs"]]
        is_member = pull_request or not account["orgs"] or owner in owners
        if account["role"] != "write" or not is_member:
            raise Refusal(403, f"You don't have the rights to write to {owner}")
        return account

    def _writable(self, request, kind, repo_id):
        repo = self._readable(request, kind, repo_id)
        self._require_writer(request, repo_id.partition("/")[0], "create_pr" in request.query)
        return repo

    def _named_in_body(self, request):
        body = request.json()
        owner = body.get("organization") or self._require_writer(request, "", True)["name"]
        account = self._require_writer(request, owner)
        return account, body.get("type") or "model", f"{owner}/{body['name']}"

    def _create(self, request):
        account, kind, repo_id = self._named_in_body(request)
        url = self.web_url(kind, repo_id)
        if (kind, repo_id.lower()) in self.repos:
            raise Refusal(409, f"You already created this {kind} repo", members={"url": url})
        if kind == "kernel" and not account["may_create_kernels"]:
            raise Refusal(403, "You don't have the rights to create a kernel repository")
        body = request.json()
        private = body.get("private") is True or body.get("visibility") == "private"
        self.repo(repo_id, kind=kind, private=private)
        return Response.of_json({"url": url, "name": repo_id})

    def _delete(self, request):
        _, kind, repo_id = self._named_in_body(request)
        self._readable(request, kind, repo_id)
        del self.repos[kind, repo_id.lower()]
        return Response.of_json({})

    def _validate_yaml(self, request):
        kind = request.json().get("repoType", "model")
        if kind != "kernel" and not any(its_kind == kind for its_kind, _ in self.repos):
            errors = [{"message": f"This is no card of a {kind}"}]
            raise Refusal(400, "Invalid metadata", members={"errors": errors})
        return Response.of_json({})

    def _branch(self, request, kind, repo_id, revision):
        repo = self._writable(request, kind, repo_id)
        body = request.json()
        if request.method == "DELETE":
            if revision == "main":
                raise Refusal(403, "The main branch cannot be deleted")
            self._commit_at(repo, revision)
            del repo.branches[revision]
        elif revision.startswith("refs/"):
            raise Refusal(400, "Invalid reference for a branch")
        elif revision in repo.branches and not body.get("overwrite"):
            raise Refusal(409, f"Reference already exists: refs/heads/{revision}")
        elif body.get("emptyBranch"):
            repo.branches[revision] = repo.record(None, "initial commit", {})
        else:
            repo.branches[revision] = self._commit_at(repo, body.get("startingPoint", "main")).id
        return Response.of_json({})

    def _tag(self, request, kind, repo_id, revision):
        repo = self._writable(request, kind, repo_id)
        commit = self._commit_at(repo, revision)
        if request.method == "DELETE":
            del repo.tags[revision]
        elif request.json()["tag"] in repo.tags:
            raise Refusal(409, "Tag reference exists already")
        else:
            repo.tags[request.json()["tag"]] = commit.id
        return Response.of_json({})

    def _preupload(self, request, kind, repo_id, revision):
        present = self._commit_at(self._writable(request, kind, repo_id), revision).files
        asked = request.json()["files"]
        if len(asked) > 1000:
            raise Refusal(413, "At most 1000 files in one call")
        files = []
        for file in asked:
            path = file["path"]
            mode = "lfs" if belongs_in_lfs(path, file["size"]) else "regular"
            files.append({"path": path, "uploadMode": mode, "shouldIgnore": False})
            if path in present:
                files[-1]["oid"] = present[path].etag
        return Response.of_json({"files": files})

    def _batch(self, request, kind, repo_id):
        self._readable(request, kind, repo_id)
        body = request.json()
        self._require_writer(request, repo_id.partition("/")[0], "ref" not in body)
        objects = []
        for wanted in body["objects"]:
            oid, size = wanted["oid"], wanted["size"]
            objects.append({"oid": oid, "size": size})
            if oid in self.lfs_objects:
                continue
            upload = {"href": f"{self.cdn_url}/lfs-put/{oid}?signature=signed"}
            if size > self.part_size and "multipart" in body.get("transfers", []):
                header = {"chunk_size": str(self.part_size)}
                for part in range(1, -(-size // self.part_size) + 1):
                    header[f"{part:05}"] = f"{self.cdn_url}/lfs-part/{oid}/{part}?signature=signed"
                upload = {
                    "href": f"{self.url}/lfs-complete/{oid}?signature=signed",
                    "header": header,
                }
            objects[-1]["actions"] = {
                "upload": upload,
                "verify": {"href": f"{self.url}/lfs-verify"},
            }
        headers = {"Content-Type": "application/vnd.git-lfs+json"}
        return Response.of_json({"transfer": "basic", "objects": objects}, headers=headers)

    def _keep_object(self, oid, data):
        if hashlib.sha256(data).hexdigest() != oid:
            raise Refusal(400, "The content does not match its SHA-256")
        self.lfs_objects[oid] = data
        return Response.of_json({})

    def _lfs_put(self, request, oid):
        self._require_signature(request)
        return self._keep_object(oid, request.body)

    def _lfs_part(self, request, oid, part):
        self._require_signature(request)
        etag = f'"{hashlib.md5(request.body).hexdigest()}"'
        self._parts[oid, int(part), etag] = request.body
        return Response(headers={"ETag": etag})

    def _lfs_complete(self, request, oid):
        keys = [(oid, part["partNumber"], part["etag"]) for part in request.json()["parts"]]
        if not all(key in self._parts for key in keys):
            raise Refusal(400, "A part is missing, or has another ETag")
        return self._keep_object(oid, b"".join(self._parts[key] for key in keys))

    def _lfs_verify(self, request):
        self._require_writer(request, "", True)
        body = request.json()
        if len(self.lfs_objects.get(body["oid"], b"")) != body["size"]:
            raise Refusal(404, "The object was not uploaded")
        return Response.of_json({})

    def _apply(self, repo, files, key, value):
        path = value["path"]
        if path.startswith("/") or {"..", ".git"} & set(path.split("/")):
            raise Refusal(400, f"Invalid path: {path}")
        if key == "file":
            content = value["content"]
            data = base64.b64decode(content) if value.get("encoding") == "base64" else content
            files[path] = repo.blob(path, data, lfs=False)
        elif key == "lfsFile":
            known = (b for c in repo.commits.values() for b in c.files.values())
            content = self.lfs_objects.get(value["oid"]) or next(
                (blob for blob in known if blob.sha256 == value["oid"]), None
            )
            if content is None:
                raise Refusal(400, f"An LFS pointer names an object that does not exist: {path}")
            files[path] = repo.blob(path, content, lfs=True)
        else:
            folder = path.rstrip("/") + "/"
            gone = [
                p for p in files if (p == path if key == "deletedFile" else p.startswith(folder))
            ]
            if not gone:
                raise Refusal(404, f"A file with the name {path} does not exist", "EntryNotFound")
            for name in gone:
                del files[name]

    def _commit(self, request, kind, repo_id, revision):
        repo = self._writable(request, kind, repo_id)
        parent = self._commit_at(repo, revision)
        refs = repo.pull_requests if revision in repo.pull_requests else repo.branches
        if revision not in refs:
            raise Refusal(404, f"{revision} is not a branch", "RevisionNotFound")
        header, *lines = [json.loads(line) for line in request.body.splitlines() if line]
        if len(lines) > MAX_COMMIT_OPERATIONS:
            raise Refusal(413, "The commit has too many operations to finish in time")
        expected = header["value"].get("parentCommit")
        answer = {"success": True}
        if "create_pr" in request.query:
            parent = self._commit_at(repo, expected or revision)
            number = len(repo.pull_requests) + 1
            refs, revision = repo.pull_requests, f"refs/pr/{number}"
            answer["pullRequestUrl"] = f"{self.web_url(kind, repo.id)}/discussions/{number}"
        elif expected and not parent.id.startswith(expected):
            raise Refusal(412, "A commit has happened since. Please refresh and try again.")
        files = dict(parent.files)
        for line in lines:
            self._apply(repo, files, line["key"], line["value"])
        commit = refs[revision] = repo.record(parent.id, header["value"]["summary"], files)
        url = f"{self.web_url(kind, repo.id)}/commit/{quote(commit)}"
        return Response.of_json({**answer, "commitOid": commit, "commitUrl": url})
