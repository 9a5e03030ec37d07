"""Runs the linters over the project, or over the named files. See `./dev lint`."""

from __future__ import annotations

import argparse
import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ["KHUB_BUILD_DIR"])
PASSED = Path(os.environ["KHUB_DEV_CACHE"]) / "tidy"
NATIVE_SUFFIXES = {".c", ".cpp", ".cu", ".h", ".hpp"}
INCLUDE = re.compile(r'^\s*#\s*include\s*["<]([^">]+)[">]', re.MULTILINE)
TIDY_CONFIG = ROOT / ".clang-tidy"
BLAMED = re.compile(r"^(.+?):\d+:\d+: error:", re.MULTILINE)
SMALLEST_BATCH, LARGEST_BATCH = 4, 12

Flags = tuple[str, ...]


def git_files(*arguments: str) -> list[Path]:
    listing = subprocess.check_output(["git", *arguments], cwd=ROOT, text=True)
    return [ROOT / name for name in listing.split("\0") if (ROOT / name).is_file()]


def run(command: list[str], files: list[Path]) -> bool:
    return not files or subprocess.call([*command, *map(str, files)], cwd=ROOT) == 0


def is_shell_script(path: Path) -> bool:
    with path.open("rb") as file:
        return re.match(rb"#!.*\b(ba)?sh\b|# shellcheck shell=", file.readline()) is not None


@functools.cache
def included_names(path: Path) -> list[str]:
    return INCLUDE.findall(path.read_text())


def project_inputs(source: Path, flags: Flags) -> set[Path]:
    """The file, and every header of ours that it reaches."""
    folders = [Path(flag[2:]) for flag in flags if flag.startswith(f"-I{ROOT}")]
    found, waiting = {source}, [source]
    while waiting:
        path = waiting.pop()
        for name in included_names(path):
            places = (folder / name for folder in [path.parent, *folders])
            header = next((place.resolve() for place in places if place.is_file()), None)
            if header is not None and header not in found:
                found.add(header)
                waiting.append(header)
    return found


def flags_for_tidy(command: str) -> Flags:
    """Keeps what decides a file's meaning. GCC's precompiled header goes, which also shows
    any include that only it supplied."""
    words = iter(shlex.split(command))
    flags = []
    for word in words:
        if word == "-isystem":
            flags += [word, next(words)]
        elif word.startswith(("-I", "-D", "-std=")) and word not in (
            "-DNDEBUG",
            "-D_GLIBCXX_ASSERTIONS",
        ):
            flags.append(word)
    return tuple(flags)


def mark_of(source: Path, flags: Flags) -> Path:
    """Exists if the file has passed with the same content, headers and checks."""
    contents = sorted(path.read_bytes() for path in project_inputs(source, flags))
    return PASSED / hashlib.sha256(b"\0".join([TIDY_CONFIG.read_bytes(), *contents])).hexdigest()


def run_tidy(sources: list[Path], flags: Flags) -> subprocess.CompletedProcess[str]:
    with tempfile.TemporaryDirectory() as folder:
        unit = sources[0]
        if len(sources) > 1:
            unit = Path(folder) / f"batch{unit.suffix}"
            unit.write_text("".join(f'#include "{source}"\n' for source in sources))
        command = ["clang-tidy-19", "--quiet", f"--config-file={TIDY_CONFIG}", str(unit)]
        return subprocess.run([*command, "--", *flags], capture_output=True, text=True)


def tidy(sources: list[Path], flags: Flags) -> int:
    """Returns how many files failed. Most of a file's time goes to the standard headers, so several
    are read as one. Their private names may then clash, so only a file that is read alone fails."""
    if not sources:
        return 0
    marks = [mark_of(source, flags) for source in sources]
    result = run_tidy(sources, flags)
    if result.returncode == 0:
        PASSED.mkdir(parents=True, exist_ok=True)
        for mark in marks:
            mark.touch()
        return 0
    if len(sources) == 1:
        print(result.stdout or result.stderr, flush=True)
        return 1
    blamed = set(map(Path, BLAMED.findall(result.stdout)))
    alone = [source for source in sources if source in blamed] or sources
    others = [source for source in sources if source not in alone]
    return sum(tidy([source], flags) for source in alone) + tidy(others, flags)


def batches_of(sources: list[Path]) -> list[list[Path]]:
    """A few files are read alone, which also shows an include that a neighbour would supply."""
    size = 1 if len(sources) < SMALLEST_BATCH else LARGEST_BATCH
    return [sources[start : start + size] for start in range(0, len(sources), size)]


def compile_commands() -> dict[Path, str]:
    """Each source's command. The build compiles several as one file, which includes them."""
    commands = {}
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        unit = Path(entry["file"])
        for source in included_names(unit) if unit.parent.name == "Unity" else [unit]:
            commands[Path(source).resolve()] = entry["command"]
    return commands


def tidy_all(files: list[Path]) -> bool:
    commands = compile_commands()
    sources = [path for path in files if path in commands]
    pending: dict[tuple[str, Flags], list[Path]] = {}
    for source in sources:
        flags = flags_for_tidy(commands[source])
        if not mark_of(source, flags).exists():
            pending.setdefault((source.suffix, flags), []).append(source)
    with ThreadPoolExecutor(int(os.environ.get("KHUB_JOBS", os.cpu_count() or 1))) as pool:
        runs = [
            pool.submit(tidy, batch, flags)
            for (_, flags), alike in pending.items()
            for batch in batches_of(alike)
        ]
    failed = sum(each.result() for each in runs)
    print(f"clang-tidy: {len(sources) - failed} of {len(sources)} files are clean")
    return failed == 0


def type_check(files: list[Path]) -> bool:
    """One run for each top folder and example, since their modules share names."""
    groups: dict[tuple[str, ...], list[Path]] = {}
    for path in files:
        parts = path.relative_to(ROOT).parts
        if "tests" not in parts:
            groups.setdefault(parts[: 2 if parts[0] == "examples" else 1], []).append(path)
    mypy = [sys.executable, "-m", "mypy", "--strict", "--cache-dir", str(PASSED.parent / "mypy")]
    results = [run([*mypy, "--no-error-summary"], group) for group in groups.values()]
    return all(results)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fix", action="store_true", help="format the changed files")
    parser.add_argument("files", nargs="*", type=Path)
    options = parser.parse_args()

    known = (
        git_files("diff", "-z", "--name-only", "HEAD")
        if options.fix
        else git_files("ls-files", "-z")
    )
    new = git_files("ls-files", "-z", "--others", "--exclude-standard")
    named = [path.resolve() for path in options.files]
    files = [
        path
        for path in known + new
        if not named or any(path.is_relative_to(place) for place in named)
    ]
    native = [path for path in files if path.suffix in NATIVE_SUFFIXES]
    python = [path for path in files if path.suffix in (".py", ".pyi")]
    ruff = [sys.executable, "-m", "ruff"]

    if options.fix:
        results = [
            run(["clang-format-19", "-i"], native),
            run([*ruff, "check", "-q", "--fix-only"], python),
            run([*ruff, "format", "-q"], python),
        ]
    else:
        results = [
            run(["clang-format-19", "--dry-run", "--Werror"], native),
            run([*ruff, "check", "-q"], python),
            run([*ruff, "format", "-q", "--check"], python),
            run(["shellcheck", "-x"], [path for path in files if is_shell_script(path)]),
            type_check(python),
            tidy_all(native),
        ]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
