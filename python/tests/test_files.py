"""The recording's folder: appending, endings, earlier runs and ranks."""

import json
import resource

import pytest
import torch
from test_steps import given, identity, seen

import precision_scan


def run(folder, values=(1,), then=None):
    model = identity()
    optimizer = torch.optim.SGD(model.parameters(), lr=0)
    with precision_scan.record(folder, every=1):
        for value in values:
            model(given(value)).backward()
            if then is not None:
                then(value)
            optimizer.step()


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def headers(folder):
    return [json.loads(content.partition(b"\n")[0]) for _, content in sorted(contents(folder).items())]


@pytest.fixture
def run_as(monkeypatch):
    def run_rank(folder, **environment):
        with monkeypatch.context() as patched:
            for name, value in environment.items():
                patched.setenv(name, str(value))
            run(folder)

    return run_rank


def fail_at(last):
    def check(value):
        if value == last:
            raise ValueError

    return check


def test_each_step_is_appended_to_the_same_file_and_only_the_last_line_ends_it(recording):
    path = recording.folder / "rank-0.recording.jsonl"
    states = []
    run(recording.folder, [1, 2, 3], lambda value: value > 1 and states.append((path.stat().st_ino, path.read_bytes())))
    for inode, content in states:
        assert inode == path.stat().st_ino
        assert content.endswith(b"\n") and path.read_bytes().startswith(content) and b'"end"' not in content
    assert recording.lines()[-1] == {"kind": "end", "steps": 3, "failure": None}
    assert path.read_bytes().splitlines()[1].startswith(b'{"kind":"step","step":1,')


def test_a_failure_is_in_the_last_line(recording):
    with pytest.raises(ValueError):
        run(recording.folder, [1, 2], fail_at(2))
    assert recording.lines()[-1] == {"kind": "end", "steps": 1, "failure": "raised ValueError"}


def test_an_earlier_recording_outlasts_a_run_that_fails_in_its_first_step(recording):
    run(recording.folder, [5])
    earlier = contents(recording.folder)
    with pytest.raises(ValueError):
        run(recording.folder, [1], fail_at(1))
    assert contents(recording.folder) == earlier
    run(recording.folder, [7])
    assert seen(recording) == {1: (7, 7)}


@pytest.fixture
def limit_files():
    former = resource.getrlimit(resource.RLIMIT_FSIZE)
    yield lambda size=former[0]: resource.setrlimit(resource.RLIMIT_FSIZE, (size, former[1]))
    resource.setrlimit(resource.RLIMIT_FSIZE, former)


def test_an_earlier_recording_outlasts_a_run_that_cannot_write(recording, limit_files, capsys):
    run(recording.folder, [5])
    earlier = contents(recording.folder)
    limit_files(300)
    run(recording.folder, [1, 2])
    limit_files()
    assert contents(recording.folder) == earlier
    assert "Step 1 is not in the recording: it could not be written (File too large)" in capsys.readouterr().err


def test_a_step_that_is_written_in_part_is_taken_back(recording, limit_files, capsys):
    def squeeze(value):
        path = recording.folder / "rank-0.recording.jsonl"
        limit_files(path.stat().st_size + 200) if value == 2 else limit_files()

    run(recording.folder, [1, 2, 3], squeeze)
    assert seen(recording) == {1: (1, 1), 3: (3, 3)}
    assert [line["step"] for line in recording.of_kind("lost")] == [2]


def test_ranks_that_cannot_talk_agree_on_their_run_and_a_rerun_is_another(recording, run_as):
    for rank in (1, 0, 2):
        run_as(recording.folder, RANK=rank, WORLD_SIZE=3)
    first = headers(recording.folder)
    assert [(header["rank"], header["worldSize"]) for header in first] == [(0, 3), (1, 3), (2, 3)]
    assert len({header["run"] for header in first}) == 1

    for rank in (2, 0):
        run_as(recording.folder, RANK=rank, WORLD_SIZE=3)
    runs = [header["run"] for header in headers(recording.folder)]
    assert runs[0] == runs[2] != runs[1] == first[1]["run"]


def test_a_smaller_run_removes_the_ranks_that_it_lacks_and_nothing_else(recording, run_as):
    for rank in (0, 1):
        run_as(recording.folder, RANK=rank, WORLD_SIZE=2)
    (recording.folder / "notes.txt").write_text("mine")
    run(recording.folder)
    assert sorted(contents(recording.folder)) == ["notes.txt", "rank-0.recording.jsonl"]


@pytest.mark.parametrize(
    ("environment", "place"),
    [
        ({"SLURM_PROCID": 1, "SLURM_NTASKS": 8, "SLURM_STEP_ID": 0, "SLURM_STEP_NUM_TASKS": 2}, (1, 2)),
        ({"SLURM_PROCID": 0, "SLURM_NTASKS": 8}, (0, None)),
        ({"SLURM_PROCID": 1, "SLURM_STEP_NUM_TASKS": 2, "RANK": 9, "WORLD_SIZE": 16}, (9, 16)),
    ],
    ids=["srun", "a batch script", "torchrun under srun"],
)
def test_slurm_s_ranks(recording, run_as, environment, place):
    run_as(recording.folder, **environment)
    assert [(header["rank"], header["worldSize"]) for header in headers(recording.folder)] == [place]
