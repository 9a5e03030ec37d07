"""Made by khub. `khub.pth` imports this when `kernels` is imported, so that the lock holds."""

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec
from pathlib import Path


def find_kernels() -> ModuleSpec | None:
    """The `kernels` package, made to answer from the lock once it has run."""
    if os.environ.get("KHUB_NO_HOOK", "").lower() not in ("", "0", "false", "no", "off"):
        return None
    # khub writes these modules of the package `khub` beside this file.
    from ._loader.hooks import watched_spec  # type: ignore[import-not-found]
    from ._loader.plan import Plan  # type: ignore[import-not-found]
    from ._run import govern  # type: ignore[import-not-found]

    plan = Plan.current() or Plan.bound_in(Path(__file__).parent.parent)
    # The finder of `khub.pth` is its own `find_spec`. Python may read that file twice.
    hooks = [each for each in sys.meta_path if getattr(each, "find_spec", None) is each]
    spec: ModuleSpec | None = watched_spec(
        hooks[-1], "kernels", None, lambda kernels: govern(kernels, plan)
    )
    return spec
