"""Made by khub. This package stands in for a distribution; `khub-alias.json` names the kernel."""

# khub writes the package `khub._loader` beside this file, as `_khub`.
from ._khub.alias import stand_in  # type: ignore[import-not-found]

stand_in(__name__, __file__)
