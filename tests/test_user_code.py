"""A user's code is part of a run's identity."""

import dataclasses
import json
import shutil
import sys
import types
from pathlib import Path

import jax
import numpy as np
import pytest
from helpers import QUICK, Recorder, quick

from samosa_jax import SamosaError, run_experiment
from samosa_jax.data import load_dataset
from samosa_jax.experiment.loop import run_rounds
from samosa_jax.experiment.run_folder import RunFolder
from samosa_jax.experiment.task import prepare
from samosa_jax.report.groups import group_runs
from samosa_jax.report.runs import find_runs
from samosa_jax.sweep.folder import opened, run_statuses
from samosa_jax.sweep.grids import make_runs
from samosa_jax.user_code import code_digest

# Picks images of one digit, which a module that it imports late chooses.
STRATEGY = """
from samosa_jax import Strategy, top

class Mine(Strategy):
    peeks_at_pool_labels = True

    def select(self, outputs, history, state, key, budget):
        from my_tools import choices
        return top(1.0 * (outputs["true_label"] == choices.DIGIT + 0), budget)
"""
SHARED = """
import dataclasses
from samosa_jax import Network, Readout, TopScore

@dataclasses.dataclass(frozen=True)
class Once(Network):
    option: int = 0
    shared = True

    def start(self, needed, num_images):
        return {}

class Mine(TopScore):
    option: int = 0

    def readouts(self):
        return {"once": Readout(Once("once", option=self.option))}

    def score(self, outputs):
        return outputs["once"].logits[0]
"""
SETTINGS = {"strategy.name": "mine.py:Mine", "query.rounds": 1, "eval.rounds": 1, "train.epochs": 1}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("mine.py").write_text(STRATEGY)
    Path("my_tools").mkdir()
    Path("my_tools/choices.py").write_text("DIGIT = 1\n")
    yield
    for name in ("mine", "my_tools", "my_tools.choices"):
        sys.modules.pop(name, None)


def edit(path, old, new):
    Path(path).write_text(Path(path).read_text().replace(old, new))


def digits_picked(workdir=None, **changes):
    _, rounds = run_rounds(quick(**SETTINGS | changes), workdir)
    return np.unique(load_dataset("digits").train.labels[rounds[0].picked]).tolist()


@pytest.mark.parametrize("name", ["mine.py:Mine", "mine:Mine"])
def test_an_edit_starts_a_new_run_and_a_comment_does_not(name, monkeypatch):
    monkeypatch.setattr("sys.dont_write_bytecode", False)
    assert digits_picked(strategy__name=name) == [1]
    edit("mine.py", "    peeks", '    """A docstring."""\n\n    # A comment.\n    peeks')
    assert digits_picked(strategy__name=name) == [1]
    [first] = Path("runs").iterdir()
    edit("mine.py", "+ 0", "+ 2")
    assert digits_picked(strategy__name=name) == [3]
    edit("my_tools/choices.py", "1", "1 + 1")
    assert digits_picked(strategy__name=name) == [4]
    with pytest.raises(SamosaError, match=f"the code of {name}"):
        digits_picked(first, strategy__name=name)


def test_a_report_averages_seeds_but_not_versions():
    for seed in (1, 2, 3):
        if seed == 3:
            edit("mine.py", "+ 0", "+ 2")
        digits_picked(f"runs/{seed}", seed=seed)
    groups = group_runs(find_runs(Path("runs"))[0]).groups
    assert [[run.config.seed for run in group.runs] for group in groups] == [[1, 2], [3]]
    assert all(group.method.startswith("Mine (code_digest=") for group in groups)


def test_a_sweep_does_not_count_other_codes_run_as_finished():
    [run] = make_runs([QUICK | SETTINGS | {"config": "digits"}])
    run_experiment(run.config, Path("out", run.name))
    assert run_statuses(Path("out"), [run])[0].finished
    edit("mine.py", "+ 0", "+ 2")
    assert not run_statuses(Path("out"), [run])[0].finished


def test_a_shared_network_is_reused_only_by_the_same_code_and_fields():
    def is_reused(folder, **changes):
        recorder = Recorder()
        run_experiment(quick(**SETTINGS | changes), folder, recorder)
        return recorder.first(0, "once").done > 0

    Path("mine.py").write_text(SHARED)
    assert [is_reused("a"), is_reused("b", query__budget=5)] == [False, True]
    edit("mine.py", "return {}", "return dict()")
    assert [is_reused("c"), is_reused("d", strategy__option=1)] == [False, False]


def test_a_run_of_format_1_resumes_and_is_guarded_from_then_on():
    [run] = make_runs([QUICK | SETTINGS | {"config": "digits"}])
    run_experiment(run.config)
    [folder] = Path("runs").iterdir()
    stored = json.loads((folder / "config.json").read_text())
    older = {key: stored[key] for key in stored.keys() - {"code_digest", "test_overlap"}}
    (folder / "config.json").write_text(json.dumps(older | {"format_version": 1}))
    edit(folder / "rounds.jsonl", ', "diverged": {}', "")
    folder = folder.rename(folder.with_name(f"{folder.name[:-8]}0123abcd"))
    shutil.copytree(folder, Path("out", run.name))

    assert digits_picked() == [1] and list(Path("runs").iterdir()) == [folder]
    with opened(Path("out"), [run]):
        assert run_statuses(Path("out"), [run])[0].finished
    edit("mine.py", "+ 0", "+ 2")
    assert not run_statuses(Path("out"), [run])[0].finished
    assert digits_picked() == [3]


def test_a_sweep_gives_a_run_without_a_digest_that_of_all_its_code():
    Path("loss.py").write_text("def loss(outputs, batch, mode): return outputs.logits[:, 0]\n")
    own = {"strategy.name": "mine.py:Mine", "train.loss": "loss.py:loss"}
    [run] = make_runs([{"config": "digits", **own}])
    folder, metadata = RunFolder(Path("out", run.name)), prepare(run.config).metadata("float32")
    with folder.writing():
        folder.write_metadata(dataclasses.replace(metadata, code_digest=None), jax.devices())
    with opened(Path("out"), [run]):
        assert folder.read_metadata().code_digest == metadata.code_digest


def test_the_digest_follows_relative_imports_but_not_the_location_or_pythons_version():
    def digest(name):
        return code_digest(name)

    Path("my_tools/main.py").write_text("import numpy\nfrom . import choices\n")
    before = digest("my_tools.main:Mine")
    edit("my_tools/choices.py", "1", "2")
    assert digest("my_tools.main:Mine") != before
    shutil.copy("mine.py", "my_tools/moved.py")
    assert digest("my_tools/moved.py:Mine") == digest("mine.py:Mine") == "662b5ced63e0"
    assert digest("samosa") is None


def test_a_script_may_hold_the_strategy_but_a_notebook_is_refused(monkeypatch):
    main = types.ModuleType("__main__")
    exec(STRATEGY, vars(main))
    monkeypatch.setitem(sys.modules, "__main__", main)
    with pytest.raises(SamosaError, match="must therefore be in a file"):
        digits_picked(strategy__name="__main__:Mine")
    main.__file__ = "mine.py"
    assert digits_picked(strategy__name="__main__:Mine") == [1]
