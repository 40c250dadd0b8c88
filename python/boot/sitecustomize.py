"""Python runs this at start-up when its folder is on PYTHONPATH, which is how an unchanged program gets recorded.

Every Python that the program starts runs it too, so it keeps to syntax that old ones accept.
"""

import importlib.machinery
import importlib.util
import os
import sys

_HERE = os.path.dirname(os.path.realpath(__file__))


def _start_recorder() -> None:
    # By path: an installed copy may be of another version, and the folder above holds more than the package.
    beside = os.path.join(os.path.dirname(_HERE), "precision_scan", "__init__.py")
    # In a wheel this file is inside the package, in command/python/boot.
    source = beside if os.path.exists(beside) else os.path.normpath(os.path.join(_HERE, "../../../__init__.py"))
    spec = importlib.util.spec_from_file_location("precision_scan", source)
    assert spec is not None and spec.loader is not None
    sys.modules["precision_scan"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["precision_scan"])
    importlib.import_module("precision_scan.startup").wait_for_torch()


def _run_the_one_this_hides() -> None:
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != _HERE]
    if importlib.machinery.PathFinder.find_spec("sitecustomize") is not None:
        del sys.modules["sitecustomize"]
        importlib.import_module("sitecustomize")


if "PRECISION_SCAN_RECORD" in os.environ and sys.version_info >= (3, 10):
    _start_recorder()
_run_the_one_this_hides()
