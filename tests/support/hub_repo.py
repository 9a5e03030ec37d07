"""The repositories of the plain hub: files, commits and refs, in memory."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

LFS_SUFFIXES = (".so", ".dylib", ".bin", ".zip")
LFS_THRESHOLD = 10_000_000
# Larger files on disk are served from there.
IN_MEMORY_LIMIT = 4 << 20


def git_blob_id(data, algorithm="sha1"):
    return hashlib.new(algorithm, b"blob %d\0" % len(data) + data).hexdigest()


def belongs_in_lfs(path, size):
    return size > 0 and (path.endswith(LFS_SUFFIXES) or size > LFS_THRESHOLD)


@dataclass(frozen=True)
class Blob:
    content: bytes | Path
    size: int
    oid: str
    sha256: str | None = None  # For an LFS file only.
    pointer_size: int = 0

    @staticmethod
    def of(path, content, lfs=None, algorithm="sha1"):
        if isinstance(content, Blob):
            return content
        if isinstance(content, str):
            content = content.encode()
        size = content.stat().st_size if isinstance(content, Path) else len(content)
        if lfs is None:
            lfs = belongs_in_lfs(path, size)
        if isinstance(content, Path) and (size <= IN_MEMORY_LIMIT or not lfs):
            content = content.read_bytes()
        if not lfs:
            return Blob(content, size, git_blob_id(content, algorithm))
        if isinstance(content, Path):
            with content.open("rb") as file:
                sha256 = hashlib.file_digest(file, "sha256").hexdigest()
        else:
            sha256 = hashlib.sha256(content).hexdigest()
        pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{sha256}\nsize {size}\n"
        return Blob(content, size, git_blob_id(pointer.encode(), algorithm), sha256, len(pointer))

    @property
    def etag(self):
        return self.sha256 or self.oid

    def read(self):
        return self.content.read_bytes() if isinstance(self.content, Path) else self.content

    def entry(self, path):
        entry = {"type": "file", "path": path, "oid": self.oid, "size": self.size}
        if self.sha256:
            entry["lfs"] = {"oid": self.sha256, "size": self.size, "pointerSize": self.pointer_size}
        return entry


@dataclass
class Commit:
    id: str
    parent: str | None
    title: str
    files: dict  # From path to Blob.


class Repo:
    """Starts as a new repository on the Hub does, with a `main` that has `.gitattributes`."""

    def __init__(self, repo_id, kind="kernel", private=False, gated=False, algorithm="sha1"):
        self.id = repo_id
        self.kind = kind
        self.private = private
        self.gated = gated
        self.disabled = False
        self.algorithm = algorithm  # Of git's object format.
        self.info = {}  # Further members of the repository's info and search entry.
        self.commits = {}
        self.branches = {}
        self.tags = {}
        self.pull_requests = {}  # From `refs/pr/N` to a commit id.
        self._listings = {}
        attributes = self.blob(".gitattributes", "*.so filter=lfs diff=lfs merge=lfs -text\n")
        self.branches["main"] = self.record(None, "initial commit", {".gitattributes": attributes})

    def blob(self, path, content, lfs=None):
        return Blob.of(path, content, lfs, self.algorithm)

    def commit(self, branch, files=None, *, prefix="", delete=(), lfs=None, title="Update"):
        """Adds files to a branch (a new one starts from `main`), and returns the commit id.

        `files` is a folder, or a dict from path to text, bytes or a file's `Path`. `delete` names
        files or folders. `lfs` overrides the choice by suffix and size.
        """
        if isinstance(files, (str, Path)):
            root = Path(files)
            files = {
                path.relative_to(root).as_posix(): path
                for path in sorted(root.rglob("*"))
                if path.is_file() and "__pycache__" not in path.parts
            }
        parent = self.branches.get(branch) or self.branches["main"]
        folders = tuple(name.rstrip("/") + "/" for name in delete)
        tree = {
            path: blob
            for path, blob in self.commits[parent].files.items()
            if path not in delete and not path.startswith(folders)
        }
        for name, content in (files or {}).items():
            path = f"{prefix.rstrip('/')}/{name}" if prefix else name
            tree[path] = self.blob(path, content, lfs)
        self.branches[branch] = self.record(parent, title, tree)
        return self.branches[branch]

    def record(self, parent, title, files):
        content = (self.id, parent, title, sorted((p, blob.oid) for p, blob in files.items()))
        commit_id = hashlib.new(self.algorithm, repr(content).encode()).hexdigest()
        self.commits[commit_id] = Commit(commit_id, parent, title, files)
        return commit_id

    def find(self, revision):
        """The `Commit` that a branch, tag, pull request or (short) id names, or None."""
        for refs in (self.branches, self.tags, self.pull_requests):
            if revision in refs:
                return self.commits[refs[revision]]
        if revision in self.commits:
            return self.commits[revision]
        matches = [c for c in self.commits.values() if c.id.startswith(revision)]
        return matches[0] if len(matches) == 1 and len(revision) >= 5 else None

    def files(self, revision="main"):
        """From path to bytes."""
        return {path: blob.read() for path, blob in self.find(revision).files.items()}

    def history(self, revision="main"):
        """Newest first."""
        commits = [self.find(revision)]
        while commits[-1].parent:
            commits.append(self.commits[commits[-1].parent])
        return commits

    def listing(self, commit, folder, recursive):
        """Tree entries, folders first as on the Hub."""
        key = (commit.id, folder, recursive)
        if key not in self._listings:
            start = folder + "/" if folder else ""
            folders, files = set(), []
            for path in sorted(p for p in commit.files if p.startswith(start)):
                parts = path[len(start) :].split("/")
                depth = len(parts) if recursive else min(len(parts), 2)
                folders.update(start + "/".join(parts[:end]) for end in range(1, depth))
                if recursive or len(parts) == 1:
                    files.append(commit.files[path].entry(path))
            self._listings[key] = [
                {
                    "type": "directory",
                    "path": path,
                    "oid": git_blob_id(path.encode(), self.algorithm),
                    "size": 0,
                }
                for path in sorted(folders)
            ] + files
        return self._listings[key]
