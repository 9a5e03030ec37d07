import os
from pathlib import Path

import pytest

pytest_plugins = [
    f"support.{path.stem}"
    for path in sorted((Path(__file__).parent / "support").glob("*.py"))
    if path.stem != "__init__"
]
pytest.register_assert_rewrite("support")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI installs all that the tests need, so there a skip means a broken set-up."""
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"skipped in CI: {report.longrepr}"
    return report
