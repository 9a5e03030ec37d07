"""What importing an alias does."""

from __future__ import annotations

import pkgutil
import sys
from pathlib import Path

from .hooks import SecondName
from .link import load_link, read_link
from .record import LINK_RECORD, read_record


def stand_in(name: str, init_file: str) -> None:
    """Fills the alias that is being imported with the kernel's names and submodules."""
    location = Path(init_file).parent
    record = read_record(location / "khub-alias.json")
    link = location.with_name(record["link"])
    if not (link / LINK_RECORD).is_file():
        raise ImportError(
            f"`{name}` stands for `{record['repo']}`, which is no longer installed\n"
            f"To repair it, run: khub install {record['repo']} --alias"
        )
    kernel = load_link(read_link(link))

    # A module of its own, so that the kernel's does not gain the distribution's version.
    alias = vars(sys.modules[name])
    del alias["stand_in"]
    alias.update({key: value for key, value in vars(kernel).items() if not key.startswith("__")})
    alias["__version__"] = record["version"]
    for key in ("__all__", "__getattr__"):
        if key in vars(kernel):
            alias[key] = vars(kernel)[key]
    # A package that is installed later may keep modules in a folder of this name, as FA4 does.
    alias["__path__"] = pkgutil.extend_path(alias["__path__"], name)
    SecondName(name, kernel.__name__).install()
