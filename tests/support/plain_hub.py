"""A hub that answers as huggingface.co does, and shares no code with `khub serve`.

    def test_something(plain_hub, khub):
        commit = plain_hub.add("acme/gelu", {"build/torch-cpu/__init__.py": "x = 1"})  # on `v1`
        plain_hub.add("acme/gelu", folder, branch="v2", prefix="build/torch-cpu")
        plain_hub.fail("tree", 503)
        ...  # --hub plain_hub.url
        assert plain_hub.downloads() == ["build/torch-cpu/__init__.py"]

A plain file is a 307 away, and an LFS file a 302 away on a second origin. Listings come in pages.
What is missing or private is a bare 401 without a token. `plain_hub.token` may write anywhere.
A token that the hub does not know is refused everywhere, also for what is public.
"""

import re
from urllib.parse import parse_qs, parse_qsl, quote, unquote, urlencode

import pytest

from support.http_server import HttpServer, Response
from support.hub_faults import Fault, Refusal
from support.hub_repo import Repo
from support.hub_writes import WriteRoutes

DATE = "2026-03-01T09:30:00.000Z"
REPO = r"(?P<repo_id>[^/]+/[^/]+)"
API = rf"/api/(?P<kind>kernel|model)s/{REPO}"
WEB = rf"(?:/(?P<kind>kernel)s)?/{REPO}"
REVISION = r"(?P<revision>[^/]+)"
FILE = rf"(?P<kind>\w+)s/{REPO}/{REVISION}/(?P<path>.+)"
ROUTES = [
    (name, methods.split(), re.compile(pattern))
    for name, methods, pattern in [
        ("cdn", "GET HEAD", rf"/cdn/{FILE}"),
        ("resolve-cache", "GET HEAD", rf"/api/resolve-cache/{FILE}"),
        ("refs", "GET", rf"{API}/refs"),
        ("tree", "GET", rf"{API}/tree/{REVISION}(?:/(?P<folder>.*))?"),
        ("revision", "GET", rf"{API}/revision/{REVISION}"),
        ("info", "GET", API),
        ("paths-info", "POST", rf"{API}/paths-info/{REVISION}"),
        ("commits", "GET", rf"{API}/commits/{REVISION}"),
        ("overview", "GET", r"/api/organizations/(?P<owner>[^/]+)/overview"),
        ("whoami", "GET", r"/api/whoami-v2"),
        ("oauth", "POST", r"/oauth/token"),
        ("search", "GET", r"/api/(?P<kind>kernel|model)s"),
        ("resolve", "GET HEAD", rf"{WEB}/resolve/{REVISION}/(?P<path>.+)"),
        ("create", "POST", r"/api/repos/create"),
        ("delete", "DELETE", r"/api/repos/delete"),
        ("validate-yaml", "POST", r"/api/validate-yaml"),
        ("branch", "POST DELETE", rf"{API}/branch/{REVISION}"),
        ("tag", "POST DELETE", rf"{API}/tag/{REVISION}"),
        ("preupload", "POST", rf"{API}/preupload/{REVISION}"),
        ("commit", "POST", rf"{API}/commit/{REVISION}"),
        ("batch", "POST", rf"{WEB}\.git/info/lfs/objects/batch"),
        ("lfs-put", "PUT", r"/lfs-put/(?P<oid>\w+)"),
        ("lfs-part", "PUT", r"/lfs-part/(?P<oid>\w+)/(?P<part>\d+)"),
        ("lfs-complete", "POST", r"/lfs-complete/(?P<oid>\w+)"),
        ("lfs-verify", "POST", r"/lfs-verify"),
    ]
]  # fmt: skip


class PlainHub(WriteRoutes):
    def __init__(self, tls=None):
        self.repos = {}
        self.trusted = {"kernels-community"}
        self.requests = []
        self.faults = []
        self.page_size = 1000
        self.part_size = 1 << 20  # Larger LFS uploads are multipart.
        self.redirects = True  # Off, `resolve` itself answers with the bytes.
        self.lfs_objects = {}
        self.warnings = []  # Answers carry them in turn, in `X-HF-Warning`.
        self.allowance_is_spent = False
        self.refresh_tokens = set()  # Each can be used once.
        self.id_tokens = {}  # From a CI job's id token to the resource that trusts it.
        self.token_seconds = 3600
        self._parts = {}
        self._accounts = {}
        self.token = self.add_token("hf_writer")
        self.server = HttpServer(self._handle)  # See its `delay`, `rate` and `most_in_flight`.
        self.url = self.server.listen(tls=tls)
        self.cdn_url = self.server.listen("localhost", tls=tls)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def close(self):
        self.server.close()

    def repo(self, repo_id, kind="kernel", algorithm="sha1", **settings):
        """Finds or makes a `Repo`; the settings are `private`, `gated` and `disabled`."""
        key = (kind, repo_id.lower())
        if key not in self.repos:
            self.repos[key] = Repo(repo_id, kind, algorithm=algorithm)
        vars(self.repos[key]).update(settings)
        return self.repos[key]

    def add(self, repo_id, files, branch="v1", *, trusted=True, kind="kernel", **options):
        """Commits a dict or a folder (see `Repo.commit`), and returns the commit id."""
        if trusted:
            self.trusted.add(repo_id.partition("/")[0])
        return self.repo(repo_id, kind).commit(branch, files, **options)

    def add_token(self, token, name="tester", role="write", orgs=(), may_create_kernels=True):
        """With `orgs`, the token may write only to them and to `name`."""
        self._accounts[token] = {
            "name": name,
            "role": role,
            "orgs": list(orgs),
            "may_create_kernels": may_create_kernels,
        }
        return token

    def fail(self, route, action, times=1, *, skip=0, path="*", headers=None):
        """Spoils `times` requests (None: all) after `skip` good ones, and returns the `Fault`.

        `route` is a name in `ROUTES`, `content` for whichever sends a file's bytes, or `*`.
        `action` is a status, a `Response`, a name in `FAULTS`, or a function like those there.
        `path` is a glob over the file's path in the repository, or else the URL's.
        """
        self.faults.append(Fault(route, action, times, skip, path, headers or {}))
        return self.faults[-1]

    def seen(self, route):
        return [request for request in self.requests if route in self._names_of(request)]

    def downloads(self):
        """The path of each file whose bytes were sent, sorted; once for each time or range."""
        gets = [request for request in self.seen("content") if request.method == "GET"]
        return sorted(request.file for request in gets if request.status in (200, 206))

    def web_url(self, kind, repo_id):
        return f"{self.url}{'/kernels' if kind == 'kernel' else ''}/{repo_id}"

    def _names_of(self, request):
        sends_bytes = ("cdn", "resolve-cache") if self.redirects else ("resolve",)
        return {"*", request.route, "content" if request.route in sends_bytes else "*"}

    def _handle(self, request):
        self.requests.append(request)
        raw_path = request.target.partition("?")[0]
        for name, methods, pattern in ROUTES:
            if request.method in methods and (match := pattern.fullmatch(raw_path)):
                request.route = name
                break
        else:
            return Refusal(404, "Sorry, we can't find the page you are looking for.").response
        arguments = {key: unquote(value or "") for key, value in match.groupdict().items()}
        if arguments.get("kind") == "":
            arguments["kind"] = "model"
        request.file = arguments.get("path", "")

        def answer():
            try:
                return getattr(self, "_" + name.replace("-", "_"))(request, **arguments)
            except Refusal as refusal:
                return refusal.response

        fault = next((f for f in self.faults if f.takes(request, self._names_of(request))), None)
        response = fault.apply(request, answer) if fault else answer()
        if self.warnings:
            response.headers["X-HF-Warning"] = self.warnings[
                len(self.requests) % len(self.warnings)
            ]
        return response

    def _account(self, request):
        if request.token and request.token not in self._accounts:
            raise Refusal(401, "Invalid credentials in Authorization header")
        return self._accounts.get(request.token)

    def _readable(self, request, kind, repo_id):
        account = self._account(request)
        repo = self.repos.get((kind, repo_id.lower()))
        if repo and repo.disabled:
            raise Refusal(403, "Access to this resource is disabled.")
        if repo and (account or not repo.private):
            return repo
        if account:
            raise Refusal(404, "Repository not found", "RepoNotFound")
        raise Refusal(401, "Invalid username or password.")

    def _commit_at(self, repo, revision):
        if commit := repo.find(revision):
            return commit
        raise Refusal(404, f"Invalid rev id: {revision}", "RevisionNotFound")

    def _require_signature(self, request):
        # Object stores refuse a request that is authorized twice.
        if request.query.get("signature") != "signed" or request.token:
            raise Refusal(400, "The URL's signature must be the only authorization")

    def _page(self, request, items):
        start = int(request.query.get("cursor", 0))
        end = start + min(self.page_size, int(request.query.get("limit", 1000)))
        headers = {}
        if end < len(items):
            query = urlencode({**request.query, "cursor": end})
            headers["Link"] = f'<{self.url}{request.target.partition("?")[0]}?{query}>; rel="next"'
        return Response.of_json(items[start:end], headers=headers)

    def _describe(self, repo, commit):
        return {
            "id": repo.id,
            "author": repo.id.partition("/")[0],
            "sha": commit.id,
            "private": repo.private,
            "gated": "manual" if repo.gated else False,
            "hashAlgorithm": repo.algorithm,
            "downloads": 0,
            "likes": 0,
            "lastModified": DATE,
            **repo.info,
        }

    def _info(self, request, kind, repo_id):
        return self._revision(request, kind, repo_id, "main")

    def _revision(self, request, kind, repo_id, revision):
        repo = self._readable(request, kind, repo_id)
        return Response.of_json(self._describe(repo, self._commit_at(repo, revision)))

    def _refs(self, request, kind, repo_id):
        repo = self._readable(request, kind, repo_id)

        def items(refs, prefix):
            return [
                {
                    "name": name.removeprefix("refs/pr/"),
                    "ref": prefix + name,
                    "targetCommit": commit,
                }
                for name, commit in refs.items()
            ]

        refs = {
            "branches": items(repo.branches, "refs/heads/"),
            "tags": items(repo.tags, "refs/tags/"),
            "converts": [],
        }
        if "include_prs" in request.query:
            refs["pullRequests"] = items(repo.pull_requests, "")
        return Response.of_json(refs)

    def _tree(self, request, kind, repo_id, revision, folder):
        repo = self._readable(request, kind, repo_id)
        recursive = request.query.get("recursive", "").lower() in ("true", "1")
        entries = repo.listing(self._commit_at(repo, revision), folder.strip("/"), recursive)
        if folder and not entries:
            raise Refusal(404, f"{folder} does not exist on {revision}", "EntryNotFound")
        return self._page(request, entries)

    def _paths_info(self, request, kind, repo_id, revision):
        repo = self._readable(request, kind, repo_id)
        is_json = "json" in request.headers.get("content-type", "")
        paths = (request.json() if is_json else parse_qs(request.body.decode()))["paths"]
        entries = repo.listing(self._commit_at(repo, revision), "", True)
        return Response.of_json([entry for entry in entries if entry["path"] in paths])

    def _commits(self, request, kind, repo_id, revision):
        repo = self._readable(request, kind, repo_id)
        same = {"message": "", "date": DATE, "authors": [{"user": "tester"}]}
        history = repo.history(self._commit_at(repo, revision).id)
        return self._page(request, [{"id": c.id, "title": c.title, **same} for c in history])

    def _overview(self, request, owner):
        self._account(request)
        if owner not in self.trusted and not any(i.startswith(f"{owner}/") for _, i in self.repos):
            raise Refusal(404, "Organization not found")
        return Response.of_json({"name": owner, "trustedKernelPublisher": owner in self.trusted})

    def _whoami(self, request):
        if not (account := self._account(request)):
            raise Refusal(401, "Invalid username or password.")
        token = {"displayName": "test", "role": account["role"]}
        return Response.of_json(
            {
                "type": "user",
                "name": account["name"],
                "orgs": [{"name": name} for name in account["orgs"]],
                "auth": {"type": "access_token", "accessToken": token},
            }
        )

    def _oauth(self, request):
        grant = {"access_token": f"hf_granted_{len(self._accounts)}", "token_type": "bearer"}
        if request.headers["content-type"] == "application/json":
            asked = request.json()
            is_good = (
                asked["grant_type"] == "urn:ietf:params:oauth:grant-type:token-exchange"
                and asked["subject_token_type"] == "urn:ietf:params:oauth:token-type:id_token"
                and self.id_tokens.get(asked["subject_token"]) == asked["resource"]
            )
            grant["expires_in"] = self.token_seconds
        else:
            asked = dict(parse_qsl(request.body.decode()))
            is_good = (
                asked["grant_type"] == "refresh_token"
                and asked["client_id"] == "26be6b09-91c5-47da-9861-d2d2bb7a7e36"
                and asked["refresh_token"] in self.refresh_tokens
            )
            grant |= {"expires_in": 30 * 86400, "refresh_token": f"next/{asked['refresh_token']}"}
            if is_good:
                self.refresh_tokens ^= {asked["refresh_token"], grant["refresh_token"]}
        if not is_good:
            raise Refusal(400, "invalid_grant")
        self.add_token(grant["access_token"])
        return Response.of_json(grant)

    def _search(self, request, kind):
        self._account(request)
        words, author = request.query.get("search", "").lower(), request.query.get("author")
        found = [
            self._describe(repo, repo.find("main"))
            for (repo_kind, repo_id), repo in sorted(self.repos.items())
            if repo_kind == kind
            and words in repo_id
            and (self._account(request) or not repo.private)
        ]
        return self._page(request, [item for item in found if author in (None, item["author"])])

    def _resolve(self, request, kind, repo_id, revision, path):
        repo = self._readable(request, kind, repo_id)
        if repo.gated:
            raise Refusal(403 if request.token else 401, "Access is restricted.", "GatedRepo")
        if self.allowance_is_spent:
            raise Refusal(402, "The download limit is reached.", "EgressLimitReached")
        commit = self._commit_at(repo, revision)
        headers = {"X-Repo-Commit": commit.id}
        if not (blob := commit.files.get(path)):
            raise Refusal(404, "Entry not found", "EntryNotFound", headers)
        if request.route == "resolve-cache" or not self.redirects:
            return _content(request, blob, {**headers, "ETag": f'"{blob.etag}"'})
        place = f"{kind}s/{repo.id}/{commit.id}/{quote(path)}"
        headers["X-Linked-Etag"] = f'"{blob.etag}"'
        if blob.sha256:
            headers["X-Linked-Size"] = blob.size
            headers["Location"] = f"{self.cdn_url}/cdn/{place}?signature=signed"
            return Response(302, b"Found. Redirecting.", headers)
        headers["Location"] = f"/api/resolve-cache/{place}?etag=%22{blob.etag}%22"
        return Response(307, b"Temporary Redirect. Redirecting.", headers)

    _resolve_cache = _resolve

    def _cdn(self, request, kind, repo_id, revision, path):
        self._require_signature(request)
        blob = self.repos[kind, repo_id.lower()].commits[revision].files[path]
        # The CDN's ETag is not the content's SHA-256.
        return _content(request, blob, {"ETag": f'"{blob.etag[::-1]}"'})


def _content(request, blob, headers):
    headers["Accept-Ranges"] = "bytes"
    if not (match := re.fullmatch(r"bytes=(\d+)-(\d*)", request.headers.get("range", ""))):
        return Response(200, blob.content, headers)
    first, last = int(match[1]), min(int(match[2] or blob.size), blob.size - 1)
    if first > last:
        raise Refusal(416, "Range not satisfiable")
    headers["Content-Range"] = f"bytes {first}-{last}/{blob.size}"
    return Response(206, blob.content, headers, span=(first, last - first + 1))


@pytest.fixture
def plain_hub():
    with PlainHub() as hub:
        yield hub
