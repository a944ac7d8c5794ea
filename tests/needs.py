"""Programs and fonts that some tests need, and that Python's packages do not bring."""

import os

import pytest


def need(found, what):
    """Skips the test where it is missing, but not in CI, which must run them all."""
    if not found:
        stop = pytest.fail if os.environ.get("CI", "").lower() not in ("", "0", "false") else pytest.skip
        stop(f"needs {what}; .ci/run names the Debian packages")
    return found
