"""Made by khub. Importing this package loads the kernel that `khub-link.json` names."""

# khub writes the package `khub._loader` beside this file, as `_khub`.
from ._khub.link import become_kernel  # type: ignore[import-not-found]

become_kernel(__name__, __file__)
