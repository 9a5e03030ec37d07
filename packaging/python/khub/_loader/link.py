"""What importing a link does."""

from __future__ import annotations

import sys
from pathlib import Path
from types import ModuleType

from .builds import load_kernel
from .hooks import SecondName
from .plan import Plan
from .record import LINK_RECORD, Kernel, read_record


def read_link(location: Path) -> Kernel:
    return Kernel(read_record(location / LINK_RECORD), location)


def load_link(kernel: Kernel) -> ModuleType:
    if (plan := Plan.current()) is not None:
        kernel = plan.admit_link(kernel)
    return load_kernel(kernel)


def become_kernel(name: str, init_file: str) -> None:
    """Puts the kernel's own module in the place of the link that is being imported."""
    module = load_link(read_link(Path(init_file).parent))
    if module.__name__ != name:
        sys.modules[name] = module
        SecondName(name, module.__name__).install()
