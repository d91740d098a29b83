import json
import shutil
import subprocess
import time

import numpy as np
import pytest
from helpers import Recorder, command, outcome, quick, random_images, start
from PIL import Image

from samosa_jax import SamosaError, Selection, Strategy, load_target, run_experiment
from samosa_jax.experiment.run_folder import RunFolder
from samosa_jax.strategies import STRATEGIES


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    workdir = tmp_path_factory.mktemp("unbroken")
    return workdir, run_experiment(quick(), workdir)


@pytest.fixture
def finished(unbroken, tmp_path):
    return shutil.copytree(unbroken[0], tmp_path / "finished")


def wait_for(process, workdir, pattern):
    deadline = time.monotonic() + 240
    while not list(workdir.glob(pattern)):
        assert process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.002)


def test_sigkill_and_a_move_change_no_pick(unbroken, tmp_path):
    workdir = tmp_path / "run"
    # While the very first checkpoint is being written, and in the middle of a later network.
    for pattern in ("checkpoints/round-000/target/*", "checkpoints/round-001/sam/[2-9]"):
        with start(workdir, "--config.runtime.checkpoint_seconds=0") as process:
            try:
                wait_for(process, workdir, pattern)
                with pytest.raises(SamosaError, match="Another process"):
                    run_experiment(quick(), workdir)
            finally:
                process.kill()
    assert len(RunFolder(workdir).read_rounds()) == 1
    moved = workdir.rename(tmp_path / "moved [1]")
    recorder = Recorder()
    assert outcome(run_experiment(quick(), moved, recorder)) == outcome(unbroken[1])
    finished, interrupted = recorder.first(1, "sgd"), recorder.first(1, "sam")
    assert finished.done == finished.total
    assert interrupted.done >= 2


def test_a_full_disk_stops_the_run_with_its_cause_and_loses_nothing(unbroken, tmp_path):
    run_experiment(quick(query__rounds=1), tmp_path)
    # Past 20 blocks a write fails as on a full disk: too few for a checkpoint.
    limited = ["sh", "-c", 'ulimit -f 20; exec "$@"', "sh", *command(tmp_path)]
    result = subprocess.run(limited, capture_output=True, text=True)
    assert result.returncode == 1
    assert "could not be written" in result.stderr
    assert "Traceback" not in result.stderr
    assert outcome(run_experiment(quick(), tmp_path)) == outcome(unbroken[1])


@pytest.mark.parametrize("name", ["samosa", "st_conal"])
def test_more_rounds_extend_a_run_exactly(name, tmp_path):
    [first] = run_experiment(quick(strategy__name=name, query__rounds=0), tmp_path / "a")
    for rounds in (1, 2):
        config, recorder = quick(strategy__name=name, query__rounds=rounds), Recorder()
        extended = run_experiment(config, tmp_path / "a", recorder)
        target = recorder.first(rounds - 1, "target")
        assert target.done == target.total
    assert extended[0].seconds > first.seconds
    assert outcome(extended) == outcome(run_experiment(quick(strategy__name=name), tmp_path / "b"))


def test_a_run_saved_on_two_devices_under_a_relative_path_resumes_on_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    settings = {"strategy__name": "random", "runtime__resident": True}
    on_two = quick(**settings, runtime__devices=2, runtime__checkpoint_seconds=0)
    with pytest.raises(KeyboardInterrupt):
        run_experiment(on_two, "out", Recorder(stop_at=("target", 4)))
    recorder = Recorder()
    rounds = run_experiment(quick(**settings), shutil.move("out", "elsewhere"), recorder)
    assert recorder.first(0, "target").done == 3
    expected = run_experiment(quick(**settings), "unbroken")
    assert [each.picked for each in rounds] == [each.picked for each in expected]
    assert rounds[0].accuracy == pytest.approx(expected[0].accuracy, abs=0.02)


class Counts(Strategy):
    def select(self, outputs, history, state, key, budget):
        calls = int(state["calls"]) if state else 0
        assert calls == history.round
        return Selection(
            np.arange(budget) + calls, np.zeros(budget), {"calls": np.array(calls + 1)}
        )


def test_a_strategys_state_survives_a_resume(tmp_path, monkeypatch):
    monkeypatch.setitem(STRATEGIES, "counts", Counts)
    for rounds in (2, 4):
        config = quick(strategy__name="counts", query__rounds=rounds, eval__rounds=(0,))
        assert len(run_experiment(config, tmp_path)) == rounds + 1
    shutil.rmtree(tmp_path / "checkpoints")
    with pytest.raises(SamosaError, match="round-003/strategy-state is missing"):
        run_experiment(quick(strategy__name="counts", query__rounds=5, eval__rounds=(0,)), tmp_path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 2}, "seed was 1 and is now 2"),
        ({"train__epochs": 4}, "train.epochs was 3 and is now 4"),
        ({"strategy__rho": 0.1}, "strategy.rho was 0.05"),
        ({"strategy__name": "random"}, "strategy.name was 'samosa'"),
        ({"query__rounds": 1}, "query.rounds is now 1"),
        ({"eval__rounds": (2,)}, "eval.rounds was"),
    ],
)
def test_a_change_to_past_results_is_refused_by_name(finished, change, message):
    before = {path: path.read_bytes() for path in finished.glob("*.json*")}
    with pytest.raises(SamosaError, match=message):
        run_experiment(quick(**change), finished)
    assert before == {path: path.read_bytes() for path in finished.glob("*.json*")}


def test_the_data_may_move_but_not_change(tmp_path):
    for index, image in enumerate(random_images(40, 8)):
        folder = tmp_path / "data" / ("train" if index < 30 else "test") / "abcde"[index % 5]
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / f"{index}.png")
    settings = {"data__name": "folder", "data__initial_count": 9, "strategy__name": "random"}
    rounds = run_experiment(quick(**settings, data__dir=tmp_path / "data"), tmp_path / "run")
    moved = (tmp_path / "data").rename(tmp_path / "moved")
    assert run_experiment(quick(**settings, data__dir=moved), tmp_path / "run") == rounds
    (moved / "train/a/0.png").rename(moved / "train/b/0.png")
    with pytest.raises(SamosaError, match=r"or labels differ"):
        run_experiment(quick(**settings, data__dir=moved), tmp_path / "run")


@pytest.mark.parametrize("name", ["config.json", "rounds.jsonl"])
def test_a_damaged_file_is_named_and_left_alone(finished, name):
    cut = (finished / name).read_text()[:-20]
    (finished / name).write_text(cut)
    with pytest.raises(SamosaError, match=f"{name} is damaged"):
        run_experiment(quick(), finished)
    assert (finished / name).read_text() == cut


def test_a_damaged_checkpoint_is_named(finished):
    for path in finished.glob("checkpoints/**/d/*"):
        path.write_bytes(path.read_bytes()[:50])
    with pytest.raises(SamosaError, match=r"round-002.target.* cannot be read"):
        load_target(finished)


def test_a_folder_from_version_0_1_opens(finished, unbroken):
    stored = json.loads((finished / "config.json").read_text())
    del stored["data"]["validation_fraction"]
    for name in ("recipe", "selector_share", "schedule", "label_smoothing", "mixup"):
        del stored["train"][name]
    (finished / "config.json").write_text(json.dumps(stored))
    shutil.rmtree(finished / "probes")
    for name in ("times.json", "report.html"):
        (finished / name).unlink()
    assert load_target(finished).round == 2
    with pytest.raises(SamosaError, match=r"train\.mixup was False"):
        run_experiment(quick(train__mixup=True), finished)
    assert run_experiment(quick(), finished) == unbroken[1]
    assert (finished / "report.html").exists()


def test_a_newer_format_is_refused(finished):
    stored = json.loads((finished / "config.json").read_text())
    (finished / "config.json").write_text(json.dumps(stored | {"format_version": 99}))
    with pytest.raises(SamosaError, match="newer"):
        load_target(finished)
