"""What the command answered, as a Python object."""

import html
import json
import warnings
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from .command import flags_of, run, temporary_folder

_KEPT_FOR_A_LATER_GATE = ("allow_unread", "config")


class Result:
    """It prints as the command does, and a notebook shows the HTML report."""

    report: dict[str, Any]
    """The JSON report."""

    def __init__(self, command: str, operands: Sequence[str], options: Mapping[str, object], folder: Path) -> None:
        """Runs the command. `folder` is a temporary one."""
        report, page = folder / "report.json", folder / "report.html"
        done = run([command, *flags_of(options), f"--output={report}", f"--output={page}", "--", *operands], folder)
        self.report = json.loads(report.read_bytes())
        self._page = page.read_text(encoding="utf-8")
        self._done = done
        self._options = options
        for warning in self.report["warnings"]:
            warnings.warn(f"precision-scan: {warning['message']}", stacklevel=3)

    @cached_property
    def _failure(self) -> str | None:
        done = self._done
        # A test that names no limit must still be able to fail.
        if self.report["gate"] is None:
            options = {name: self._options.get(name) for name in _KEPT_FOR_A_LATER_GATE}
            casts = [cast["id"] for cast in self.report["casts"]]
            formats = self._options.get("formats") if self.report.get("trial") else casts
            flags = flags_of({**options, "formats": formats, "check": True})
            with temporary_folder() as folder:
                done = run(["report", "-", "--quiet", *flags], folder, json.dumps(self.report))
        return done.stderr.rstrip() if done.returncode != 0 else None

    @property
    def passed(self) -> bool:
        """Whether the gate passed. Where the options and the config make none, it is that of `check=True`."""
        return self._failure is None

    def check(self) -> None:
        """Raises AssertionError, with what failed, unless the gate `passed`."""
        __tracebackhide__ = True
        if self._failure is not None:
            raise AssertionError(self._failure)

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return self._done.stdout.rstrip()

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles, ids and script from the notebook's other cells.
        style = "width: 100%; height: 44rem; border: 0; resize: vertical"
        frame = f'title="precision-scan" sandbox="allow-scripts" style="{style}"'
        return f'<iframe {frame} srcdoc="{html.escape(self._page)}"></iframe>'
