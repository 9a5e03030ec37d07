"""Loads the kernels that khub has installed. It never downloads anything."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

from ._loader.builds import load_kernel
from ._loader.link import load_link, read_link
from ._loader.plan import Plan
from ._loader.record import LINK_RECORD, Kernel, spec

__all__ = ["load"]


def load(name: str, *, version: int | None = None) -> ModuleType:
    """Returns an installed kernel's module, the same one that `import` gives.

    `name` is `owner/name`, the name alone, a catalog alias or the Python name. Under `khub run`
    the project's locked kernels come first, then those linked into the environment. `version`
    is the major version that the caller needs.

    Raises `ModuleNotFoundError` if there is no such kernel, and `ImportError` if the name fits
    several or the kernel does not load.
    """
    plan = Plan.current()
    locked = [kernel for kernel in (plan.kernels if plan else []) if kernel.is_called(name)]
    if (kernel := _choose(locked, name, version)) is not None:
        return load_kernel(kernel)
    linked = [kernel for kernel in _links() if kernel.is_called(name)]
    if (kernel := _choose(linked, name, version)) is not None:
        return load_link(kernel)
    # A locked kernel has no link if its name is taken.
    bound = filter(None, (Plan.bound_in(Path(folder).absolute()) for folder in sys.path))
    unlinked = [kernel for each in bound for kernel in each.kernels if kernel.is_called(name)]
    if plan is None and (kernel := _choose(unlinked, name, version)) is not None:
        return load_kernel(kernel)

    wanted = spec(name, version, None)
    others = sorted({f"`{kernel.build}`" for kernel in locked + linked})
    found = f" (there is {', '.join(others)})" if others else ""
    raise ModuleNotFoundError(
        f"the kernel `{wanted}` is not installed{found}\n"
        f"To get it, run: khub {'add' if plan else 'install'} {wanted}",
        name=name,
    )


def _choose(kernels: list[Kernel], name: str, version: int | None) -> Kernel | None:
    fitting = [kernel for kernel in kernels if version in (None, kernel.build.version)]
    fitting = [kernel for kernel in fitting if kernel.direct] or fitting
    repos = sorted({kernel.build.repo for kernel in fitting})
    if len(repos) > 1:
        raise ImportError(f"`{name}` could be {' or '.join(repos)}; give the owner too", name=name)
    return fitting[0] if fitting else None


def _links() -> Iterator[Kernel]:
    for folder in map(Path, sys.path):
        for info in sorted(folder.glob("khub_kernel_*.dist-info")):
            location = folder / info.name.removeprefix("khub_kernel_").partition("-")[0]
            if (location / LINK_RECORD).is_file():
                yield read_link(location.absolute())
