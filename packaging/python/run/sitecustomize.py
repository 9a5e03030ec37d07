"""`khub run` puts this folder in `PYTHONPATH`, so that Python runs this file at start-up.

It waits for `import kernels`, and imports nothing before: most processes never get that far.
"""

import os
import sys

# Python has loaded these already; `importlib.machinery` would cost a millisecond.
from _frozen_importlib import ModuleSpec
from _frozen_importlib_external import PathFinder

_FOLDER = os.path.dirname(os.path.abspath(__file__))


class _KernelsWatcher:
    def find_spec(self, name: str, path: object, target: object = None) -> "ModuleSpec | None":
        if name != "kernels":
            return None
        from khub._loader.hooks import watched_spec
        from khub._run import govern

        return watched_spec(self, name, None, govern)


def _run_shadowed_sitecustomize() -> None:
    """Python runs only the first `sitecustomize` that it finds."""
    others = [folder for folder in sys.path if os.path.abspath(folder) != _FOLDER]
    spec = PathFinder.find_spec(__name__, others)
    if spec is not None and spec.loader is not None:
        from importlib.util import module_from_spec

        module = sys.modules[__name__] = module_from_spec(spec)
        spec.loader.exec_module(module)


sys.meta_path.insert(0, _KernelsWatcher())
if "kernels" in sys.modules:
    # A `.pth` file has imported it already.
    from khub._run import govern

    govern(sys.modules["kernels"])
_run_shadowed_sitecustomize()
