"""Wheels with real native code, and the indexes, pages and GitHub releases that offer them."""

import hashlib
import html
import io
import sys
import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

import pytest
from packaging.utils import canonicalize_name

from support.binaries import provider
from support.builds import write_files
from support.http_server import HttpServer, Response
from support.native_packages import needing

THIS_PYTHON = "cp{}{}".format(*sys.version_info)
TAGS = f"{THIS_PYTHON}-{THIS_PYTHON}-linux_x86_64"
JSON_TYPE = "application/vnd.pypi.simple.v1+json"
UV = Path(sys.executable).parent / "uv"


@dataclass
class Wheel:
    file: str
    data: bytes
    metadata: str = ""
    # What an index says of it. The hash is the true one unless it is given.
    listed: dict = field(default_factory=dict)

    @property
    def sha256(self):
        return hashlib.sha256(self.data).hexdigest()

    @property
    def project(self):
        return canonicalize_name(self.file.partition("-")[0])

    def saying(self, **listed):
        """`sha256`, `yanked`, `requires_python`, `metadata_sha256` or `query`."""
        self.listed |= listed
        return self

    def write(self, folder):
        folder.mkdir(exist_ok=True)
        (folder / self.file).write_bytes(self.data)
        return folder / self.file


def wheel_of(stem, files, *, tags=TAGS, requires=(), fields="", renamed=False):
    """`stem` is `NAME-VERSION`. A `renamed` one has no local part in its metadata."""
    name, version = (stem.partition("+")[0] if renamed else stem).split("-")[:2]
    info = f"{name}-{version}.dist-info"
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{fields}"
    metadata += "".join(f"Requires-Dist: {requirement}\n" for requirement in requires)
    files = {
        **files,
        f"{info}/METADATA": metadata,
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tags}\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for path, content in files.items():
            archive.writestr(zipfile.ZipInfo(path), content, zipfile.ZIP_DEFLATED)
    return Wheel(f"{stem}-{tags}.whl", data.getvalue(), metadata)


def built(stem, cuda=13, *, requires=("torch",), module=None, files=None, **options):
    """It imports only beside that major of CUDA. Its `BUILD` is the stem."""
    name = stem.partition("-")[0]
    files = {
        f"{name}/__init__.py": f"import torch\nfrom . import _C\nBUILD = {stem!r}\n",
        f"{name}/_C.so": module or needing(f"libcudart.so.{cuda}", "_C"),
        **(files or {}),
    }
    return wheel_of(stem, files, requires=requires, **options)


def pure(stem, **options):
    return wheel_of(
        stem, {f"{stem.partition('-')[0]}/__init__.py": ""}, tags="py3-none-any", **options
    )


def _torch_files(version):
    code = "import ctypes\nctypes.CDLL(__path__[0] + '/lib/libcudart.so.13')\n"
    return {
        "torch/__init__.py": "from . import version\n" + code,
        "torch/version.py": f"__version__ = {version!r}\ncuda = '13.0'\nhip = None\n",
        "torch/lib/libcudart.so.13": provider("libcudart.so.13", "provided"),
    }


def add_loadable_torch(venv):
    """A described Torch 2.13 for CUDA 13.0 with the C++11 ABI, which really loads a libcudart."""
    info = {"torch-2.13.0.dist-info/WHEEL": f"Wheel-Version: 1.0\nTag: {TAGS}\n"}
    write_files(venv.add_torch(cuda="13.0").site, _torch_files("2.13.0") | info)
    return venv


def torch_wheel(version="2.13.0"):
    return wheel_of(f"torch-{version}", _torch_files(version))


class WheelSite:
    """One origin on loopback. Wheels lie in `/files/`, and pages link to them as they are added."""

    def __init__(self):
        self.pages = {}
        self.requests = []
        self.authorization = None
        self.serves_ranges = False
        self._server = HttpServer(self._answer)
        self.url = self._server.listen()

    def close(self):
        self._server.close()

    @property
    def downloads(self):
        """The wheels of which all bytes were asked for."""
        return [
            request.path.rpartition("/")[2]
            for request in self.requests
            if request.method == "GET"
            and request.path.endswith(".whl")
            and "range" not in request.headers
        ]

    def host(self, wheel):
        """Serves the file, and returns its URL."""
        etag = {"ETag": f'"{wheel.sha256[:8]}"'}
        self.pages[f"/files/{wheel.file}"] = Response(body=wheel.data, headers=etag)
        self.pages[f"/files/{wheel.file}.metadata"] = Response(body=wheel.metadata.encode())
        return f"{self.url}/files/{quote(wheel.file)}{wheel.listed.get('query', '')}"

    def line(self, wheel):
        return f"{wheel.project} @ {self.url}/files/{quote(wheel.file)}#sha256={wheel.sha256}\n"

    def index(self, *wheels, at="/simple", form="html", metadata=False, files=None):
        """`files` is the site that has the wheels, if another. Returns the index's URL."""
        for project in {wheel.project for wheel in wheels}:
            own = [wheel for wheel in wheels if wheel.project == project]
            path = f"{at}/{project}/"
            if form == "html":
                self.links(*own, at=path, metadata=metadata, files=files)
                continue
            entries = [self._entry(wheel, path, metadata, files) for wheel in own]
            document = {"meta": {"api-version": "1.1"}, "name": project, "files": entries}
            self.pages[path] = Response.of_json(document, headers={"Content-Type": JSON_TYPE})
        return self.url + at

    def links(self, *wheels, at="/links.html", hashed=True, metadata=False, files=None):
        anchors = []
        for wheel in wheels:
            entry = self._entry(wheel, at, metadata, files)
            fragment = f"#sha256={entry['hashes']['sha256']}" if hashed else ""
            attributes = {
                "href": entry["url"] + fragment,
                "data-requires-python": entry["requires-python"],
                "data-yanked": {False: None, True: ""}.get(entry["yanked"], entry["yanked"]),
                "data-core-metadata": metadata and f"sha256={entry['core-metadata']['sha256']}",
            }
            text = " ".join(
                f'{name}="{html.escape(value)}"'
                for name, value in attributes.items()
                if isinstance(value, str)
            )
            anchors.append(f"<a {text}>{html.escape(wheel.file)}</a><br>")
        self.page(at, "<!DOCTYPE html><html><body>{}</body></html>".format("\n".join(anchors)))
        return self.url + at

    def page(self, path, text):
        self.pages[path] = Response(body=text.encode(), headers={"Content-Type": "text/html"})
        return self.url + path

    def releases(self, repo, *pages):
        """GitHub's API, below the mirror. Each page is one release's wheels, without digests."""
        path = f"/api.github.com/repos/{repo}/releases"
        for number, wheels in enumerate(pages):
            assets = [
                {"name": wheel.file, "digest": None, "browser_download_url": self.host(wheel)}
                for wheel in wheels
            ]
            link = {"Link": f'<{self.url}{path}/{number + 1}>; rel="next"'}
            self.pages[f"{path}/{number}" if number else path] = Response.of_json(
                [{"draft": False, "assets": assets}],
                headers=link if number + 1 < len(pages) else {},
            )

    def _entry(self, wheel, page, metadata, files):
        url = (files or self).host(wheel)
        listed = wheel.listed
        digest = hashlib.sha256(wheel.metadata.encode()).hexdigest()
        return {
            "filename": wheel.file,
            "url": url.replace(f"{self.url}/", "../" * (page.count("/") - 1)),
            "hashes": {"sha256": listed.get("sha256", wheel.sha256)},
            "requires-python": listed.get("requires_python"),
            "yanked": listed.get("yanked") or "yanked" in listed,
            "core-metadata": metadata and {"sha256": listed.get("metadata_sha256", digest)},
        }

    def _answer(self, request):
        self.requests.append(request)
        if self.authorization and request.headers.get("authorization") != self.authorization:
            return Response(401, headers={"WWW-Authenticate": "Basic"})
        page = self.pages.get(request.path, Response(404))
        if not self.serves_ranges or not request.path.endswith(".whl"):
            return page
        headers = {**page.headers, "Accept-Ranges": "bytes"}
        if "range" not in request.headers:
            return Response(page.status, page.body, headers)
        first, last = map(int, request.headers["range"].removeprefix("bytes=").split("-"))
        headers["Content-Range"] = f"bytes {first}-{last}/{len(page.body)}"
        return Response(206, page.body[first : last + 1], headers)


@pytest.fixture
def wheel_sites():
    """Makes sites, and closes them."""
    made = []

    def make():
        made.append(WheelSite())
        return made[-1]

    yield make
    for site in made:
        site.close()


def confine_to(site, khub):
    """Every https address leads to the site, as `/HOST/PATH`, or else to a dead proxy. uv is there,
    and no installer has this machine's settings."""
    (khub.home / "bin").mkdir(exist_ok=True)
    (khub.home / "bin/uv").symlink_to(UV)
    khub.env.update(
        KHUB_WHEEL_MIRRORS=f"https://={site.url}/",
        KHUB_HTTP_RETRIES="0",
        https_proxy="http://127.0.0.1:1",
        PATH=f"{khub.home / 'bin'}:/usr/bin",
        PIP_CONFIG_FILE="/dev/null",
        PIP_DISABLE_PIP_VERSION_CHECK="1",
        UV_PYTHON_DOWNLOADS="never",
        XDG_CONFIG_DIRS=khub.home / "xdg",
    )
    (khub.home / "xdg/uv").mkdir(parents=True)
    (khub.home / "xdg/uv/uv.toml").touch()


class Picker:
    """A user with a site, and an active environment that has Torch 2.13 for CUDA 13.0."""

    def __init__(self, khub, site, venv):
        self.khub, self.site, self.venv = khub, site, add_loadable_torch(venv)
        confine_to(site, khub)
        khub.env.update(VIRTUAL_ENV=venv.path, UV_DEFAULT_INDEX=f"{site.url}/simple")

    def __call__(self, *arguments, target="nvidia/h100", **options):
        return self.khub("pick", *arguments, "--target", target, **options)

    def among(self, wheels, *arguments, **options):
        """From an index that has just these."""
        arguments = arguments or [wheels[0].project]
        return self(*arguments, "--index", self.site.index(*wheels), **options)

    def use_pip(self):
        self.venv.add_real("pip")
        self.khub.env["PIP_INDEX_URL"] = self.khub.env.pop("UV_DEFAULT_INDEX")


@pytest.fixture
def pick(khub, wheel_sites, environments):
    return Picker(khub, wheel_sites(), environments.empty())
