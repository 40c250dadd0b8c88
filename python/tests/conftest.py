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
        header, *steps = self.lines()
        assert header["steps"] == [step["step"] for step in steps]
        return {step["step"]: step for step in steps}

    @property
    def warnings(self):
        return [warning["code"] for warning in self.lines()[0]["warnings"]]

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
