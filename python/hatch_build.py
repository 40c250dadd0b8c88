"""Puts the built command into the wheel, in precision_scan/command, laid out as in the npm package."""

import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

_FOLDER = "precision_scan/command"
_FILES = ["package.json", "LICENSE", "bin/*", "dist/*.cjs", "dist/*.mjs", "dist/*.wasm", "dist/*.css", "dist/*.js"]
_FILES += ["dist/*.LICENSES.txt", "python/boot/*.py"]


def _build(root: Path) -> str | None:
    """Says why it could not. The npm package has no sources, and comes built."""
    if not (root / "src").is_dir():
        return None if (root / "dist/cli.cjs").exists() else "its JavaScript was not beside the python folder"
    node, npm = shutil.which("node"), shutil.which("npm")
    if node is None or npm is None:
        return "there was no Node and npm to build it with"
    steps = [[node, "scripts/build.js", "--no-library"]]
    if not (root / "node_modules/esbuild").exists():
        steps.insert(0, [npm, "ci", "--include=dev", "--ignore-scripts", "--no-audit", "--no-fund"])
    for step in steps:
        done = subprocess.run(step, cwd=root, capture_output=True, text=True, errors="replace", check=False)
        if done.returncode != 0:
            return f"its build failed:\n{done.stderr.strip()[-1000:]}"
    return None


class CommandHook(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._scratch = tempfile.TemporaryDirectory()
        # An sdist brings the command with it.
        if Path(self.root, _FOLDER).exists():
            return
        root = Path(self.root).parent
        cause = _build(root)
        # An editable install finds the command in its checkout.
        if version == "editable":
            return
        if cause is None:
            files = {path: path.relative_to(root).as_posix() for pattern in _FILES for path in root.glob(pattern)}
        else:
            # The recorder works without the command, and pip hides what a build prints. So the command says it.
            note = Path(self._scratch.name, "unbuilt.txt")
            note.write_text(cause, encoding="utf-8")
            files = {note: note.name}
        build_data["force_include"].update({str(path): f"{_FOLDER}/{name}" for path, name in files.items()})

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()
