"""Starts the tracer, and gives it the request from stdin, which is empty if none came.

The arguments are a file in which to keep bytecode, then each module's name and source. Compiling
takes longer than most traces do, and Python itself caches only modules that are files.
"""

from __future__ import annotations

import binascii
import contextlib
import gc
import marshal
import os
import sys
from types import CodeType, ModuleType


def checksum(bytecode: bytes, sources: list[str]) -> bytes:
    """Differs for damaged bytecode, and for that of another tracer or another Python."""
    origin = "".join([sys.version, *sources]).encode()
    return b"%08x" % binascii.crc32(bytecode, binascii.crc32(origin))


def compiled(sources: list[str], kept: str) -> list[CodeType]:
    with contextlib.suppress(OSError), open(kept, "rb") as file:
        recorded, bytecode = file.read(8), file.read()
        # Under `sudo`, the cache may be another user's, whose code must not run.
        is_own = os.fstat(file.fileno()).st_uid == os.geteuid()
        if is_own and recorded == checksum(bytecode, sources):
            return list(marshal.loads(bytecode))
    codes = [compile(source, "<tracer>", "exec") for source in sources]
    bytecode = marshal.dumps(codes)
    with contextlib.suppress(OSError):
        os.makedirs(os.path.dirname(kept), exist_ok=True)
        with contextlib.suppress(FileNotFoundError):
            os.unlink(kept)
        with open(os.open(kept, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as output:
            output.write(checksum(bytecode, sources) + bytecode)
    return codes


def start() -> None:
    # Nearly all that the tracer builds is in use until it exits, so there is nothing to clean up.
    gc.disable()
    package = sys.modules["imports"] = ModuleType("imports")
    for name, code in zip(sys.argv[2::2], compiled(sys.argv[3::2], sys.argv[1])):
        module = sys.modules[f"imports.{name}"] = ModuleType(f"imports.{name}")
        module.__package__ = "imports"
        setattr(package, name, module)
        exec(code, vars(module))
    if request := sys.stdin.buffer.read():
        package.main.main(request.decode())
        sys.stdout.flush()
    os._exit(0)


if __name__ == "__main__":
    start()
