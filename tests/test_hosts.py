"""One run as two processes on loopback, against one process with two devices."""

import socket

import jax
import numpy as np
import pytest
from helpers import Recorder, outcome, quick, start

from samosa_jax import cli, load_target, run_experiment
from samosa_jax.experiment.run_folder import RunFolder

SETTINGS = {"strategy.name": "entropy", "query.rounds": 1, "runtime.checkpoint_seconds": 0}


def on_two_hosts(first, second, *second_flags):
    """Each has a folder of its own, as if they shared no file system."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"127.0.0.1:{server.getsockname()[1]}"
    flags = [f"--config.{name}={value}" for name, value in SETTINGS.items()]
    hosts = [
        start(first, *flags, f"--hosts={address},2,0"),
        start(second, *flags, f"--hosts={address},2,1", *second_flags),
    ]
    try:
        return [(each.communicate(timeout=280)[1], each.returncode) for each in hosts]
    finally:
        for each in hosts:
            each.kill()


def test_two_hosts_resume_a_run_and_end_as_one_process_does(tmp_path):
    config = quick(**SETTINGS, runtime__devices=2)
    alone = run_experiment(config, tmp_path / "alone")
    with pytest.raises(KeyboardInterrupt):
        run_experiment(config, tmp_path / "first", Recorder(stop_at=("target", 3)))
    assert list((tmp_path / "first").glob("checkpoints/round-000/target/*"))

    endings = on_two_hosts(tmp_path / "first", tmp_path / "second")
    assert [status for _, status in endings] == [0, 0], endings
    assert outcome(RunFolder(tmp_path / "first").read_rounds()) == outcome(alone)
    weights = [load_target(tmp_path / name).variables for name in ("alone", "first")]
    for expected, found in zip(*map(jax.tree.leaves, weights), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-5)
    assert (tmp_path / "first/report.html").exists() and not (tmp_path / "second").exists()


def test_hosts_with_different_settings_both_stop(tmp_path):
    (_, first), (error, second) = on_two_hosts(tmp_path / "a", tmp_path / "b", "--config.seed=2")
    assert first and second and "differs from the first in seed" in error


@pytest.mark.parametrize("hosts", ["2", "127.0.0.1,2,0", "127.0.0.1:9,2,2", "127.0.0.1:x,2,0"])
def test_a_wrong_hosts_flag_is_explained(hosts, capsys):
    assert cli.main(["run", "--config=digits", f"--hosts={hosts}"]) == 1
    assert "ADDRESS:PORT,COUNT,INDEX" in capsys.readouterr().err
