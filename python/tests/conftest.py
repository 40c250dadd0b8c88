import json
from pathlib import Path

import pytest
import torch


class Recording:
    """A folder for a recording, and what is in it."""

    def __init__(self, folder: Path):
        self.folder = folder

    def lines(self, rank=0):
        text = (self.folder / f"rank-{rank}.recording.jsonl").read_text(encoding="utf-8")
        return [json.loads(line, parse_constant=pytest.fail) for line in text.splitlines()]

    @property
    def steps(self):
        return {line["step"]: line for line in self.of_kind("step")}

    @property
    def evaluations(self):
        return {line["step"]: line for line in self.of_kind("evaluation")}

    def of_kind(self, kind, rank=0):
        _, *lines = self.lines(rank)
        steps = [line["step"] for line in lines if "step" in line]
        assert steps == sorted(steps)
        return [line for line in lines if line["kind"] == kind]

    def updates(self, step=1):
        return [entry for line in self.of_kind("update") if line["step"] == step for entry in line["updates"]]

    @property
    def warnings(self):
        return [warning["code"] for warning in self.of_kind("warning")]

    def results(self, step=1):
        results = self.steps[step]["results"]
        by_name = {result["name"]: result for result in results}
        assert len(by_name) == len(results)
        return by_name


@pytest.fixture
def recording(tmp_path):
    return Recording(tmp_path / "recording")


@pytest.fixture(params=["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"])
def device(request):
    return request.param


@pytest.fixture(autouse=True)
def _start_afresh():
    torch.manual_seed(0)
