import numpy as np
import pytest

from samosa_jax import TARGET, Network, SamosaError, cli, load_config
from samosa_jax.config import RECIPES, flatten
from samosa_jax.config_files import PRESETS, preset_names
from samosa_jax.strategies import make_strategy
from samosa_jax.sweep.grids import make_runs
from samosa_jax.training.trainer import Trainer


@pytest.fixture
def parsed(monkeypatch):
    """The config that a command line would run."""

    def parse(*flags):
        configs = []
        monkeypatch.setattr("samosa_jax.cli.run.run_experiment", lambda c, *_: configs.append(c))
        assert cli.main(["run", *flags]) == 0
        return configs[0]

    return parse


@pytest.mark.parametrize("name", preset_names())
def test_a_preset_by_name_is_the_file_in_configs(name, pytestconfig):
    config = load_config(name)
    assert config == load_config(pytestconfig.rootpath / "configs" / f"{name}.py")
    assert config.data.name in name


def test_flags_override_nones_tuples_and_options_the_file_lacks(parsed, tmp_path):
    (tmp_path / "flags").write_text("--config.eval.rounds=(5,10)\n--config.data.dir=2024\n")
    config = parsed(
        "--config.strategy.rho=0.1",
        "--config=cifar100",
        f"--flagfile={tmp_path / 'flags'}",
        "--config.train.average",
        "--noconfig.augment.flip",
        "--config.train.epochs",
        "7",
        "--config.data.mean=None",
    )
    assert (config.eval.rounds, str(config.data.dir), config.data.mean) == ((5, 10), "2024", None)
    assert (config.train.average, config.augment.flip, config.train.epochs) == (True, False, 7)
    assert make_strategy(config.strategy).rho == 0.1


@pytest.mark.parametrize(
    ("text", "expected"), [("(5,)", (5,)), ("5", (5,)), ("[5, 8]", (5, 8)), ("()", ()), ("", ())]
)
def test_ways_to_spell_a_tuple(text, expected):
    assert load_config("cifar10", {"eval.rounds": text}).eval.rounds == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("cat, sea lion", ("cat", "sea lion")),
        ("('a, b', \"c\")", ("a, b", "c")),
        ("(007,1.10)", ("007", "1.10")),
        ("jack-o'-lantern,fox (red)", ("jack-o'-lantern", "fox (red)")),
    ],
)
def test_class_names_stay_as_typed(text, expected):
    assert load_config("digits", {"data.known_classes": text}).data.known_classes == expected


def test_a_share_overrides_a_presets_count():
    data = load_config("st_conal_cifar10", {"data.initial_fraction": 0.1}).data
    assert (data.initial_fraction, data.initial_count) == (0.1, None)


def test_a_config_file_of_ones_own(tmp_path):
    path = tmp_path / "mine.py"
    path.write_text("def get_config():\n    return {'train': {'epochs': 2}}\n")
    assert load_config(path).train.epochs == 2
    path.write_text("def get_config():\n    return {'train': {'epoch': 2}}\n")
    with pytest.raises(SamosaError, match=r"Did you mean train\.epochs"):
        load_config(path)
    path.write_text("def config():\n    return {}\n")
    with pytest.raises(SamosaError, match="get_config"):
        load_config(path)


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--config.train.epoch=3", "train.epoch is not a setting. Did you mean train.epochs?"),
        ("--config.trian.epochs=3", "trian.epochs is not a setting. Did you mean train.epochs?"),
        ("--config.budget=3", "Did you mean query.budget?"),
        ("--config.strategy=random", "Did you mean strategy.name?"),
        ("--config.strategy.name=samosas", "'samosas' is not a strategy"),
        ("--config.strategy.rh0=1", "strategy.rh0 is not a setting"),
        ("--config.strategy.rho=-1", "strategy.rho = '-1'"),
        ("--config.train.learning_rate=nan", "train.learning_rate = 'nan'"),
        ("--config.train.recipe=quick", "train.recipe = 'quick': Input should be 'plain' or"),
        ("--config.train.epochs=2.5", "train.epochs = '2.5'"),
        ("--config.data.known_fraction=40", "data.known_fraction = '40'"),
        ("--config.data.known_fraction=0.1", "needs at least two"),
        ("--config.data.initial_count=5000", "data.initial_count asks for 5000"),
        ("--config.data.initial_fraction=0.0001", "data.initial_fraction asks for 0"),
        ("--config.data.name=mnist", "mnist"),
        ("--config.eval.rounds=(99,)", "past the last round"),
        ("--config.query.candidates=5", "at least query.budget"),
        ("--config.runtime.devices=99", "runtime.devices is 99"),
        ("--config=digit", "neither a config file nor a preset"),
        ("--workdri=x", "Did you mean --workdir"),
        ("seed=3", "not a flag"),
    ],
)
def test_a_mistake_is_named_before_anything_is_written(flag, message, tmp_path, capsys):
    assert cli.main(["run", "--config=digits", f"--workdir={tmp_path / 'run'}", flag]) == 1
    assert message in capsys.readouterr().err
    assert not list(tmp_path.glob("run/*.json*"))


@pytest.mark.parametrize("name", preset_names())
def test_the_fast_recipe_replaces_a_presets_training_and_flags_replace_the_recipe(name):
    plain = flatten(load_config(name).model_dump())
    flags = {"train.recipe": "fast", "train.weight_decay": 0.25}
    assert flatten(load_config(name, flags).model_dump()) == plain | RECIPES["fast"] | flags
    assert flatten(load_config(name).model_dump()) == plain


def test_the_papers_presets_narrow_their_detectors_alone():
    def widths(preset, **overrides):
        trainer = Trainer(load_config(preset, overrides), np.zeros((1, 32, 32, 3), np.uint8), 2)
        networks = TARGET, Network("plain"), Network("detector", open_set=True)
        own = Network("own", open_set=True, width=8)
        return [trainer.plain_learner(each).model.backbone.width for each in (*networks, own)]

    assert widths("cifar100") == widths("cifar10") == widths("tinyimagenet") == [64, 64, 16, 8]
    assert widths("cifar100", **{"model.width": 32}) == [32, 32, 32, 8]
    assert widths("st_conal_cifar10") == [64, 64, 64, 8]
    assert load_config("cifar100", {"model.width": 16}) == load_config("cifar100_narrow")
    assert not load_config("cifar100", {"model.pretrained": "a/b"}).model.detector_width


def test_the_fast_recipes_epochs_replace_a_presets_steps():
    assert load_config("cifar100_dinov2").train.steps
    assert load_config("cifar100_dinov2", {"train.recipe": "fast"}).train.steps is None


@pytest.mark.parametrize("by_flag", [False, True])
@pytest.mark.parametrize(
    "start", ["default_config()", "read_config('st_conal_cifar10')", "{'train': {}}"]
)
def test_settings_merge_as_file_then_recipe_then_flags(start, by_flag, tmp_path):
    (tmp_path / "mine.py").write_text(
        "from samosa_jax import default_config, read_config\n"
        "def get_config():\n"
        f"    config = {start}\n"
        "    config['train'].update(epochs=7, batch_size=9, momentum=0.5)\n"
        f"    config['train']['recipe'] = {'plain' if by_flag else 'fast'!r}\n"
        "    return config\n"
    )
    flags = {"train.batch_size": 11} | ({"train.recipe": "fast"} if by_flag else {})
    train = load_config(tmp_path / "mine.py", flags).train
    assert (train.momentum, train.epochs, train.batch_size) == (0.5, 150, 11)
    assert load_config(tmp_path / "mine.py", {"train.recipe": "plain"}).train.epochs == 7


@pytest.mark.parametrize("comment", ["", "# a comment\n"])
def test_a_copy_of_a_preset_is_that_preset_under_a_recipe(comment, tmp_path):
    (tmp_path / "copy.py").write_text((PRESETS / "st_conal_cifar10.py").read_text() + comment)
    config = load_config(tmp_path / "copy.py", {"train.recipe": "fast"})
    assert config.train.epochs == 150
    assert config == load_config("st_conal_cifar10", {"train.recipe": "fast"})


def test_a_file_runs_once_and_hears_what_its_own_recipe_replaces(tmp_path, capsys, caplog):
    path = tmp_path / "mine.py"
    path.write_text(
        "def get_config():\n"
        "    print('ran')\n"
        "    return {'train': {'recipe': 'fast', 'epochs': 41, 'batch_size': 128}}\n"
    )
    make_runs([{"config": path, "seed": seed} for seed in (1, 2)])
    assert capsys.readouterr().out == "ran\n"
    [message] = caplog.messages
    assert "train.epochs = 41 with 150" in message
