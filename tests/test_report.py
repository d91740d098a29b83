"""Reports on run folders that are written by hand, so that every number is known."""

import base64
import csv
import html.parser
import json
import re
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest
from scipy import stats

from samosa_jax import SamosaError, load_config
from samosa_jax.cli import main
from samosa_jax.experiment.run_folder import Round, RunFolder, RunMetadata
from samosa_jax.report import write_report
from samosa_jax.report.durations import seconds_by_part
from samosa_jax.report.groups import group_runs
from samosa_jax.report.published import departures, published
from samosa_jax.report.runs import find_runs
from samosa_jax.report.settings import settings_of
from samosa_jax.report.statistics import average_ranks, estimate, paired_difference, ranks
from samosa_jax.report.tables import accuracy_table, difference_table
from samosa_jax.report.text import latex, markdown

MINUS = "\N{MINUS SIGN}"


def settings(strategy="samosa", preset="digits", **changes):
    changes = {name.replace("__", "."): value for name, value in changes.items()}
    return load_config(preset, {"strategy.name": strategy, "query.rounds": 1} | changes)


def write_run(folder, config, accuracies, digest="d", precision="float32", more=(), **digests):
    """A round for each accuracy, in percent. `more` has other fields for the first rounds."""
    run = RunFolder(folder)
    with run.writing():
        run.write_metadata(RunMetadata(config, ("a", "b"), digest, precision, **digests), [])
    rounds, labels = [], 10
    for index, accuracy in enumerate(accuracies):
        query = ([index], 0.5, 0.25) if index < config.query.rounds else ([], None, None)
        share, fields = accuracy and accuracy / 100, more[index] if index < len(more) else {}
        rounds.append(Round(index, labels - index, index, share, None, *query, 10.0, **fields))
        labels += config.query.budget_at(index)
    run.write_rounds(rounds)


def write_plan(root, configs):
    runs = [{"folder": name, "config": c.model_dump(mode="json")} for name, c in configs.items()]
    (root / "sweep.json").write_text(json.dumps({"format_version": 1, "runs": runs}))


def results_in(root):
    return group_runs(find_runs(root)[0])


def texts(table):
    def text(cell):
        return " ".join(filter(None, ["*" * cell.strong + cell.text, cell.spread, *cell.notes]))

    return {row[0].text: [text(cell) for cell in row[1:]] for row in table.rows}


def read_csv(root, name):
    with (root / "report-files" / name).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


class Page(html.parser.HTMLParser):
    """What a browser makes of it."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.text, self.addresses = [], "", []
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data

    def figure_texts(self):
        svgs = (each.split(",")[1] for each in self.addresses if each.startswith("data:image/svg"))
        trees = (ElementTree.fromstring(base64.b64decode(each)) for each in svgs)
        return {each.text for tree in trees for each in tree.iterfind(".//{*}text")}


def test_statistics_equal_a_hand_calculation():
    found = estimate([70, 72, 77])  # squares about 73: 9 + 1 + 16 = 26
    assert (found.mean, found.deviation, found.count) == (73, pytest.approx(13**0.5), 3)
    # Seeds 1 to 3 differ by 1, 2 and 3, and a table gives t = 4.303 for two degrees of freedom.
    paired = paired_difference({3: 13, 1: 51, 2: 92, 4: 0}, {1: 50, 2: 90, 3: 10, 5: 99})
    assert paired.interval == pytest.approx((2 - 4.303 / 3**0.5, 2 + 4.303 / 3**0.5), abs=1e-3)
    lone = paired_difference({1: 5, 2: 9}, {1: 3})
    assert (lone.mean, lone.deviation, lone.interval) == (2, None, None)
    assert paired_difference({1: 5}, {2: 3}) is None

    assert ranks({"a": 0.1 + 0.2, "b": 0.3, "c": 0.4}) == {"a": 2.5, "b": 2.5, "c": 1}
    found = average_ranks([{"a": 3, "b": 2, "c": 1}, {"a": 1, "b": 2}, {"c": 9}])
    assert {key: each.mean for key, each in found.items()} == {"a": 1.5, "b": 1.5, "c": 3}


@pytest.mark.parametrize("count", [2, 4, 30])
def test_statistics_equal_scipys(count):
    ours, theirs = np.random.default_rng(count).integers(0, 9, (2, count)).astype(float)
    found = paired_difference(dict(enumerate(ours)), dict(enumerate(theirs)))
    assert found.interval == pytest.approx(stats.ttest_rel(ours, theirs).confidence_interval())
    assert list(ranks(dict(enumerate(ours))).values()) == list(stats.rankdata(-ours))


@pytest.fixture
def sweep(tmp_path):
    """Its plan leaves open what a run fills in as it starts."""
    finals = {"samosa": [51, 92, 13], "random": [50, 90, 10], "entropy": [40, None], "margin": []}
    plan = {}
    for name, accuracies in finals.items():
        for seed in (1, 2, 3):
            plan[f"{name}{seed}"] = settings(name, seed=seed, train__precision="auto")
        for seed, final in enumerate(accuracies, 1):
            filled = {"data__image_size": 8, "data__mean": (0.1, 0.2, 0.3), "data__dir": str(seed)}
            config = settings(name, seed=seed, train__precision="auto", **filled)
            write_run(tmp_path / f"{name}{seed}", config, [30, final] if final else [30])
    write_plan(tmp_path, plan)
    return tmp_path


def test_an_unfinished_sweep_shows_what_is_missing(sweep):
    results = results_in(sweep)
    assert texts(accuracy_table(results, None)) == {
        "samosa": ["*52.00 ± 39.51", "1"],  # the root of (1 + 1600 + 1521) / 2
        "random": ["50.00 ± 40.00", "2"],
        "entropy": ["40.00 1 of 3 seeds", "3"],
        "margin": ["missing", "\N{EN DASH}"],
    }
    assert texts(accuracy_table(results, 0))["entropy"] == ["*30.00 ± 0.00 2 of 3 seeds", "2"]
    assert texts(difference_table(results, None, "random")) == {
        "samosa": [f"+2.00 {MINUS}0.48 to +4.48"],
        "entropy": [f"{MINUS}10.00 1 of 3 seeds"],
        "margin": ["missing"],
    }


def test_a_run_that_is_yet_to_be_extended_is_not_finished(tmp_path):
    for name in "abcd":
        write_run(tmp_path / name, settings(seed=ord(name)), [10, 20])
    longer = {name: settings(seed=ord(name), query__rounds=2) for name in "abcd"}
    write_run(tmp_path / "a", longer["a"], [10, 20, 30])
    # The sweep has rewritten b's settings and has not reached c. The pool of d ran dry.
    RunFolder(tmp_path / "b").write_metadata(
        RunMetadata(longer["b"], ("a", "b"), "d", "float32"), []
    )
    rounds = tmp_path / "d/rounds.jsonl"
    rounds.write_text(rounds.read_text().replace("0.25", "1.0"))
    write_plan(tmp_path, longer)
    states = [run.state for run in find_runs(tmp_path)[0]]
    assert states == ["finished", "unfinished", "unfinished", "finished"]
    assert texts(accuracy_table(results_in(tmp_path), None)) == {"samosa": ["30.00 1 of 3 seeds"]}
    [group] = results_in(tmp_path).groups
    assert group.due("precision", 1) == set(map(ord, "abc"))


def test_a_row_that_a_table_leaves_out_is_named(tmp_path):
    write_run(tmp_path / "a", settings(query__rounds=2), [10, 20, 30])
    write_run(tmp_path / "b", settings("random", seed=2), [10, 20])
    results = results_in(tmp_path)
    assert "Left out, with no such result: random." in accuracy_table(results, None).caption
    assert "Left out" not in accuracy_table(results, 1).caption
    assert "no seed to pair: samosa." in difference_table(results, 1, "random").caption


def test_the_command_writes_every_file_and_names_damaged_runs(sweep, capsys):
    (sweep / "entropy1/rounds.jsonl").write_text('{"round": 0, "kno')
    rounds = sweep / "entropy2/rounds.jsonl"
    rounds.write_text(rounds.read_text().replace("0.3", '"high"'))
    (sweep / "margin1").mkdir()
    (sweep / "margin1/config.json").write_text("[")
    (sweep / "model").mkdir()
    (sweep / "model/config.json").write_text('{"another": "program"}')

    assert main(["report", str(sweep), "--baseline=samosa", "--highlight=random"]) == 0
    assert str(sweep / "report.html") in capsys.readouterr().out
    page = Page(sweep / "report.html")
    for words in ("6 runs finished", "3 runs missing", "3 runs damaged", "downloads nothing"):
        assert words in page.text
    named = set(re.findall(r"Left out: (\S+) is damaged", page.text))
    assert named == {"entropy1/rounds.jsonl", "entropy2/rounds.jsonl", "margin1/config.json"}
    assert str(sweep) not in page.text
    assert re.search(r"known:\s+random with seed 1, samosa", page.text)
    linked = [each for each in page.addresses if not each.startswith("data:")]
    assert [each.split("/")[1].split("-")[0] for each in linked] == [
        *("accuracy", "accuracy", "gain", "precision", "recall", "time")
    ]
    assert all((sweep / each).read_bytes().startswith(b"%PDF") for each in linked)

    assert f"| random | {MINUS}2.00" in (sweep / "report-files/differences.md").read_text("utf-8")
    differences = {tuple(row.values())[1:] for row in read_csv(sweep, "differences.csv")}
    assert ("random", "samosa", "accuracy", "1", "-2.0", "-4.4841", "0.4841", "3") in differences
    summary = {tuple(row.values())[1:9] for row in read_csv(sweep, "summary.csv")}
    assert ("random", "accuracy", "1", "50.0", "40.0", "3", "3", "2.0") in summary
    assert ("margin", "accuracy", "1", "", "", "0", "3", "") in summary


def test_only_runs_that_differ_by_seed_alone_are_averaged(tmp_path):
    runs = {
        "a": (settings(), {}),
        "b": (settings(seed=2, query__rounds=3, eval__rounds=(1,), runtime__devices=2), {}),
        "c": (settings(strategy__rho=0), {}),
        "d": (settings(seed=3, train__momentum=0.5), {}),
        "e": (settings(seed=4, data__initial_fraction=0.2), {}),
        "f": (settings(seed=5), {"digest": "other"}),
        "g": (settings("random"), {}),
        "h": (settings("random", train__momentum=0.5), {}),
        "i": (settings("entropy", strategy__width=64), {}),
    }
    for name, (config, facts) in runs.items():
        write_run(tmp_path / name, config, [10, 20], **facts)
    results = results_in(tmp_path)
    groups = {"".join(run.folder.name for run in each.runs): each for each in results.groups}
    assert set(groups) == {"ab", *"cdefghi"}
    assert len({groups[name].task for name in "cdefghi"}) == 3
    assert groups["c"].method == "samosa (rho=0.0)"
    assert groups["d"].method == "samosa (rho=0.05, train.momentum=0.5)"
    assert [results.random_baseline(groups[name]) for name in "cde"] == [
        groups["g"],
        groups["h"],
        None,
    ]
    assert "With width=64 for entropy." in accuracy_table(results, None).caption


def test_a_recipe_and_the_precision_used_make_rows(tmp_path):
    write_run(tmp_path / "a", settings(preset="cifar10"), [10])
    write_run(tmp_path / "b", settings(preset="cifar10", train__recipe="fast"), [10])
    assert results_in(tmp_path).methods == ["samosa", "samosa (train.recipe=fast)"]
    write_run(tmp_path / "b", settings(preset="cifar10", seed=2), [10], precision="bfloat16")
    assert results_in(tmp_path).methods[1] == "samosa (train.precision=bfloat16)"


def test_a_value_that_most_rows_share_moves_to_the_caption(tmp_path):
    for name, epochs in [("entropy", 30), ("random", 30), ("random", 60)]:
        write_run(tmp_path / f"{name}{epochs}", settings(name, train__epochs=epochs), [10])
    results = results_in(tmp_path)
    assert results.methods == ["entropy", "random", "random (train.epochs=60)"]
    assert "With train.epochs=30 for entropy, random." in accuracy_table(results, None).caption


def test_runs_are_found_through_links_but_not_twice(tmp_path):
    write_run(tmp_path / "elsewhere", settings(), [10])
    (tmp_path / "root").mkdir()
    for name, target in {"a": "../elsewhere", "b": "../elsewhere", "loop": "."}.items():
        (tmp_path / "root" / name).symlink_to(target)
    assert [run.folder.name for run in find_runs(tmp_path / "root")[0]] == ["a"]


def test_a_seed_that_was_run_twice_counts_once(tmp_path):
    write_run(tmp_path / "a", settings(), [None, 20])
    write_run(tmp_path / "b", settings(), [10, 90])
    [group] = results_in(tmp_path).groups
    assert group.percents["accuracy"] == {0: {1: 10}, 1: {1: 20}}


@pytest.mark.parametrize(
    ("strategy", "changes", "differing"),
    [
        ("samosa", {"seed": 7, "eval__rounds": (1,), "runtime__devices": 3}, []),
        ("samosa", {"strategy__width": 16, "data__image_size": 32, "train__average": True}, []),
        ("samosa", {"strategy__rho": 0.1}, ["strategy.rho"]),
        ("random", {"train__epochs": 299, "query__budget": 9}, ["query.budget", "train.epochs"]),
        ("random", {"data__image_size": 16}, ["data.image_size", "model.input_size"]),
        ("random", {"data__initial_count": 9}, ["data.initial_count", "data.initial_fraction"]),
        ("random", {"data__validation_fraction": 0.1}, ["data.validation_fraction"]),
        ("random", {"model__width": 64}, []),
        ("random", {"model__width": 16}, ["model.width"]),
        ("samosa", {"model__width": 64}, ["strategy.width"]),
        ("lfosa", {}, ["strategy.width"]),
        ("confidence", {}, ["strategy.by"]),
        ("confidence", {"strategy__by": "logit", "strategy__width": 64}, []),
    ],
)
def test_a_published_number_needs_the_papers_protocol(strategy, changes, differing):
    ours = settings_of(settings(strategy, "cifar100", **changes))
    assert sorted(departures(ours)) == differing
    assert sorted(published(ours)) == ([] if differing else [5, 8, 10])


def test_the_published_number_is_its_own_cells(tmp_path):
    cell = {"preset": "cifar100", "data__known_fraction": 0.2, "query__rounds": 5}
    write_run(tmp_path, settings("random", **cell), [None] * 5 + [63.5])
    assert texts(accuracy_table(results_in(tmp_path), None)) == {
        "random": ["63.50 paper 65.71 ± 1.01"]
    }
    noisy = settings_of(settings(**cell, data__label_noise=0.05))
    assert published(noisy) == {10: (77.90, None, "2")}
    assert not published(settings_of(settings(**cell, data__label_noise=0.1)))
    assert not published(settings_of(settings("random", **cell, train__recipe="fast")))


def test_time_is_split_by_what_the_runs_recorded(tmp_path):
    for seed, accuracies in enumerate([[1, 2], [1, 2], [1]]):
        write_run(tmp_path / str(seed), settings(seed=seed), accuracies)
    times = {"0": {"target": 1, "sam": 2, "sgd": 2, "scoring": 3}, "1": {"target": 9}}
    (tmp_path / "0/times.json").write_text(json.dumps(times))
    (tmp_path / "1/times.json").write_text('{"0": ')
    [group] = results_in(tmp_path).groups
    expected = {"target": 5, "selectors": 2, "scoring": 1.5, "other": 1.5, "undivided": 10}
    assert seconds_by_part(group) == expected


def test_names_stay_text_and_only_the_reports_own_files_are_replaced(tmp_path):
    name, root = r"=<i>$\x{$&%_#|*", tmp_path / "<u>caf\udce9"
    write_run(root / "@<s>\n", settings(name, data__name="_<q>$a$"), [10])
    write_run(root / "b", settings("_b", data__name="_<q>$a$", query__rounds=0), [20])
    page = Page(write_report(root, pictures=False))
    assert not {"i", "u", "s", "q"} & set(page.tags)
    assert all(each in page.text for each in (name, r"<u>caf\udce9", r"@<s>\n"))
    assert {name, "_b", "Accuracy: _<q>$a$, 50% known"} <= page.figure_texts()
    first = read_csv(root, "runs.csv")[0]
    assert (first["method"], first["folder"]) == (f"'{name}", "'@<s>\n")
    files = root / "report-files"
    assert r"| =\<i\>\$\\x{\$\&%\_\#\|\* | 10.00 |" in (files / "accuracy.md").read_text("utf-8")
    escaped = r"=\textless{}i\textgreater{}\$\textbackslash{}x\{\$\&\%\_\#\textbar{}{*} & 10.00"
    assert escaped in (files / "accuracy.tex").read_text("utf-8")

    (files / "mine.pdf").write_text("mine")
    for each in ("@<s>\n", "b"):
        shutil.rmtree(root / each)
    write_plan(root, {"later": settings()})
    assert "1 run missing" in Page(write_report(root)).text
    assert [each.name for each in files.glob("*.pdf")] == ["mine.pdf"]


def test_markup_characters_are_escaped():
    assert markdown("samosa_l _a_ [b](c) `d`") == r"samosa_l \_a\_ \[b\](c) \`d\`"
    assert latex("[a]--b~^") == r"{[}a{]}-{}-b\textasciitilde{}\textasciicircum{}"


@pytest.mark.parametrize(
    ("folder", "options", "words"),
    [
        ("absent", {}, "is not a folder"),
        ("empty", {}, "holds no readable run"),
        ("", {"round_index": 2}, "The rounds: 0, 1."),
        ("", {"baseline": "eoal"}, "The rows: samosa; random; entropy; margin."),
        ("", {"highlight": "eoal"}, "The highlight 'eoal' is not a row."),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(sweep, folder, options, words):
    (sweep / "empty").mkdir()
    with pytest.raises(SamosaError, match=words):
        write_report(sweep / folder, **options)
    assert not list(sweep.rglob("report*"))
