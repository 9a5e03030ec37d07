"""Importing this package loads the build in `builds` that fits the installed framework."""

import sys
from pathlib import Path
from types import ModuleType

# khub writes the package `khub._loader` beside this file.
from ._loader import builds, frameworks, hooks, record  # type: ignore[import-not-found]


def _load(folder: Path) -> ModuleType:
    misfits = []
    entries = record.read_record(folder / "builds.json")["kernels"]
    kernels = [record.Kernel(entry, folder) for entry in entries]
    kernels.sort(key=lambda each: frameworks.unlikeness(each.build.backend, each.build.framework))
    for kernel in kernels:
        misfit = frameworks.find_misfit(kernel.build.framework)
        if misfit is None:
            module: ModuleType = builds.load_kernel(kernel)
            return module
        misfits.append(f"\n  {kernel.build.variant} {misfit}")
    raise ImportError(f"`{__name__}` has no build for this environment:{''.join(misfits)}")


_kernel = _load(Path(__file__).parent)
if _kernel.__name__ != __name__:
    sys.modules[__name__] = _kernel
    hooks.SecondName(__name__, _kernel.__name__).install()
