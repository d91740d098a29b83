import json
import shutil
import signal
import sqlite3
import subprocess
import sys
from pathlib import Path

import filelock
import numpy as np
import pytest
from albums import (
    CLASSES,
    answer_truly,
    colour_of,
    contents,
    fill,
    make_album,
    make_encoder,
    paint,
    read_rows,
    start,
    truth,
)
from helpers import quick
from PIL import Image

from samosa_jax import Project, SamosaError, cli, load_model
from samosa_jax.labelling import cache
from samosa_jax.labelling.encoders import Encoder
from samosa_jax.labelling.ledger import Ledger
from samosa_jax.labelling.vocabulary import content_id

AWKWARD = ["a+b #1 é%.png", "=SUM(1).png", "a/1.png", "b/1.png", "x, 'y'; \"z\".png", "-2"]


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return make_encoder(tmp_path_factory.mktemp("hub") / "tiny")


@pytest.fixture
def photos(tmp_path):
    return make_album(tmp_path / "photos")


@pytest.fixture
def project(photos, encoder):
    return start(photos.parent, encoder)


@pytest.fixture
def embedded(monkeypatch):
    """The sizes of the batches that go through the encoder."""
    sizes, embed = [], Encoder.embed
    monkeypatch.setattr(Encoder, "embed", lambda self, x: sizes.append(len(x)) or embed(self, x))
    return sizes


def labels(project):
    with Ledger.open(project.path) as ledger:
        return ledger.labels()


def table(path, *lines):
    path.write_text("\n".join(lines), "utf-8")
    return path


def test_the_whole_way_through_the_commands(photos, encoder, tmp_path, monkeypatch, capsys):
    def samosa(*arguments):
        assert cli.main(arguments) == 0
        return capsys.readouterr().out

    monkeypatch.chdir(tmp_path)
    before = contents(photos)
    flags = ["--images=photos", "--classes=red,green", f"--encoder={encoder}", "--image-size=28"]
    assert "60 images" in samosa("init", "p", *flags)
    assert "--audit=" in samosa("status", "p")
    for number, audit in ((1, 0), (2, 20)):
        samosa("next", "p", "--budget=8", f"--audit={audit}")
        fill(tmp_path / f"p/queries/00{number}/labels.csv", lambda r: truth(photos / r["path"]))
        assert f"{8 + audit} new answers" in samosa("label", "p", f"p/queries/00{number}")
    assert "100% (84% to 100%), 20 of 20" in samosa("status", "p")

    samosa("predict", "p", "photos")
    rows = read_rows(tmp_path / "predictions.csv")
    assert len(rows) == 60 and all(row["label"] == truth(photos / row["path"]) for row in rows)
    samosa("export", "p", "--out=model")
    shutil.rmtree("p")
    shutil.move("model", "elsewhere")
    samosa("predict", "elsewhere", "photos", "--out=again.csv")
    again = read_rows(tmp_path / "again.csv")
    assert [row["label"] for row in again] == [row["label"] for row in rows]
    confidences = ([float(row["confidence"]) for row in each] for each in (rows, again))
    np.testing.assert_allclose(*confidences, atol=2e-4)
    assert contents(photos) == before


def test_with_no_labels_the_first_query_covers_the_variety(tmp_path, encoder):
    for index, colour in enumerate(["grey"] * 80 + ["red", "green", "blue"] * 5):
        paint(tmp_path / "photos" / f"{index}.png", colour, index)
    picks = start(tmp_path, encoder, examples=False).next(5).picks
    assert len({colour_of(tmp_path / "photos" / each.path) for each in picks}) == 4
    assert not any(each.suggestion for each in picks)


@pytest.mark.parametrize("way", ["table", "paths", "folders", "label studio"])
def test_awkward_names_survive_each_round_trip(way, tmp_path, encoder):
    photos = tmp_path / "photos"
    files = [paint(photos / name, CLASSES[i % 2], i) for i, name in enumerate(AWKWARD)]
    project = start(tmp_path, encoder, examples=False)
    query = project.next(100)
    right = {content_id(file): truth(file) for file in files}
    answers = fill(query.folder / "labels.csv", lambda row: right[row["id"]].upper())
    if way == "paths":
        lines = answers.read_text("utf-8-sig").splitlines()
        answers = table(tmp_path / "own.csv", *(line.partition(",")[2] for line in lines))
    if way == "folders":
        answers = query.folder / "to-sort"
        for index, copy in enumerate([each for each in answers.iterdir() if each.is_file()]):
            copy.rename(answers / truth(copy) / f"renamed{index}.png")
    if way == "label studio":
        tasks = json.loads((query.folder / "label-studio/tasks.json").read_bytes())
        for task in tasks:
            result = {"type": "choices", "value": {"choices": [right[task["data"]["samosa_id"]]]}}
            task["annotations"] = [{"result": [result]}]
        answers = table(tmp_path / "export.json", json.dumps(tasks))
    project.label(answers)
    assert labels(project) == right
    assert sorted(row.path for row in project.predict(photos).rows) == sorted(AWKWARD)


def test_a_suggestion_is_not_an_answer(project):
    query, before = project.next(5), labels(project)
    assert all(each.suggestion for each in query.picks)
    assert project.label(query.folder).new == {} and labels(project) == before


def test_irrelevant_skipped_and_unanswered_stay_distinct(project):
    query, answers = project.next(5), iter(["irrelevant", "skip", "", "red", " "])
    project.label(fill(query.folder / "labels.csv", lambda row: next(answers)))
    status = project.status()
    assert status.counts == {"red": 2, "green": 1, "irrelevant": 1, "skip": 1}
    assert status.queries == [(1, "herding", 5, 2, (1, 2))] and status.pool == 55


def test_pending_picks_and_exact_duplicates_are_not_asked_again(project, photos):
    shutil.copytree(photos / "0", photos / "copies")
    shutil.copy(photos.parent / "examples/red/one.png", photos / "an example.png")
    asked = [each.id for budget in (25, 25, 25) for each in project.next(budget).picks]
    assert len(asked) == len(set(asked)) == 60
    with pytest.raises(SamosaError, match="has been asked about"):
        project.next()


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("0/2.png,gren", r"row 3: 'gren' is not a class. The nearest is 'green'"),
        ("0/1.png,green", r"row 3: 'green', but .*row 2 calls that image 'red'"),
        ("0/nothing.png,red", r"row 3: there is no image '0/nothing.png'"),
        ("2.png,red", r"row 3: '2.png' could be any of 0/2.png .* 1/2.png"),
        ("elsewhere/2.png,red", "there is no image"),
    ],
)
def test_one_bad_row_imports_nothing(row, message, project, tmp_path):
    before = labels(project)
    with pytest.raises(SamosaError, match=message):
        project.label(table(tmp_path / "t.csv", "path,label", "0/1.png,red", row), ["blue"])
    assert labels(project) == before and "blue" not in project.status().counts


def test_a_column_that_was_sorted_alone_is_refused(project, tmp_path):
    first, second = project.next(2).picks
    lines = ["id,path,label", f"{first.id},{second.path},red", f"{second.id},{first.path},green"]
    with pytest.raises(SamosaError, match="sorted alone"):
        project.label(table(tmp_path / "t.csv", *lines))


def test_paths_match_as_people_write_them(project, photos):
    paint(photos / "Café" / "a b#.png", "red", 99)
    project.label(
        {"0\\1.png": "red", "./0/2.PNG": "red", str(photos / "0/3.png"): "red"}
        | {"Cafe\u0301/a b#.png": "skip", "*/a_b.png": "skip"}
    )
    found = labels(project)
    assert [found[content_id(photos / f"0/{n}.png")] for n in (1, 2, 3)] == ["red"] * 3
    assert found[content_id(photos / "Café/a b#.png")] == "skip"


def test_repeating_an_import_is_harmless_and_undo_takes_back_one_change(project, photos, tmp_path):
    states, query = [labels(project)], project.next(6)
    answers = answer_truly(query, photos)
    project.label(answers)
    states.append(labels(project))
    assert project.label(shutil.copy(answers, tmp_path / "copy.csv")).unchanged == 6

    first = query.picks[0]
    fix = project.label(table(tmp_path / "fix.csv", "id,label", f"{first.id},skip"))
    assert fix.corrected == [(first.path, truth(photos / first.path), "skip")]
    for old in (answers, query.folder, shutil.copy(answers, tmp_path / "another name.csv")):
        assert len(project.label(old).outdated) == 1 and labels(project)[first.id] == "skip"

    for state in (states[1], states[0], {}):
        project.undo()
        assert labels(project) == state
    with pytest.raises(SamosaError, match="no import to undo"):
        project.undo()
    assert sum(project.label(answers).new.values()) == 6


def test_a_correction_is_corrected_back_by_force(project, photos, tmp_path):
    for label, force, stands in [("red", 0, "red"), ("green", 0, "green"), ("red", 1, "red")]:
        project.label(table(tmp_path / "t.csv", "path,label", f"0/1.png,{label}"), force=force)
        assert labels(project)[content_id(photos / "0/1.png")] == stands


def test_a_dragged_copy_corrects_the_table_beside_it_but_a_nested_folder_is_refused(project):
    query = project.next(1)
    fill(query.folder / "labels.csv", lambda row: "red")
    project.label(query.folder)
    sorting = query.folder / "to-sort"
    shutil.move(next(sorting.glob("*.png")), sorting / "green")
    assert project.label(query.folder).corrected == [(query.picks[0].path, "red", "green")]
    shutil.move(sorting / "green", sorting / "irrelevant")
    with pytest.raises(SamosaError, match="'green' lies inside"):
        project.label(query.folder)


def test_every_table_that_was_saved_into_a_query_counts(project):
    query = project.next(4)
    fill(
        Path(shutil.copy(query.folder / "labels.csv", query.folder / "mine (1).CSV")),
        lambda _: "red",
    )
    table(query.folder / "notes.txt", "ask about the blurred ones")
    table(query.folder / "~$labels.xlsx", "a lock")
    assert project.label(query.folder).new == {"red": 4}


def test_a_withdrawn_query_keeps_its_answers_and_frees_the_rest(project):
    query = project.next(100)
    project.label({query.picks[0].id: "red", query.picks[1].path: None})
    assert project.withdraw(1) == 59 and len(project.next(100).picks) == 59


def test_a_tagged_photo_keeps_its_answer_and_its_place_in_the_audit(project, photos):
    query = project.next(5, audit=10)
    project.label(answer_truly(query, photos))
    before = project.status()
    for tag in (b"a tag", b"another"):
        for each in query.picks:
            with (photos / each.path).open("ab") as file:
                file.write(tag)
        assert project.status() == before
    (photos / query.picks[-1].path).rename(photos / "moved.png")
    assert project.status() == before
    with (photos / "moved.png").open("ab") as file:
        file.write(b"a third")
    project.label({"moved.png": "skip"})
    assert sum(project.status().counts.values()) == 7 and labels(project)[each.id] == "skip"


def test_a_path_never_means_another_photo(project, photos, tmp_path):
    gone = content_id(paint(photos / "x.png", "red", 90))
    paint(photos / "trip/x.png", "red", 91)
    project.status()
    (photos / "x.png").unlink()
    outside, before = paint(tmp_path / "backup/photos/1/1.png", "red", 92), labels(project)
    project.label({"x.png": "red", outside: "red"})
    assert labels(project).keys() - before.keys() == {gone, content_id(outside)}


def test_a_copied_project_uses_its_own_photos_and_no_strangers(project, photos, tmp_path):
    for name in ("project", "photos"):
        shutil.copytree(tmp_path / name, tmp_path / "copy" / name)
    paint(tmp_path / "copy/photos/new.png", "red", 93)
    assert Project(tmp_path / "copy/project").status().images == 61
    paint(tmp_path / "home/photos/0/0.png", "red", 94)
    assert Project(project.path.rename(tmp_path / "home/project")).status().images == 60


def test_one_class_and_three_photos(tmp_path, encoder):
    photos = [paint(tmp_path / "photos" / f"{i}.png", "red", i) for i in range(3)]
    project = Project.init(
        tmp_path / "p", photos[0].parent, "red", encoder=str(encoder), image_size=28
    )
    project.label({"0.png": "red"})
    assert {row.label for row in project.predict(photos[0].parent).rows} == {"red"}


def test_a_new_class_leaves_old_answers_their_meaning(project, photos):
    files = sorted(photos.rglob("*.png"))[:24]
    given = {file: "aardvark" if colour_of(file) == "blue" else truth(file) for file in files}
    project.label({file: label for file, label in given.items() if label != "aardvark"})
    project.label(given, add_classes="aardvark")
    said = {colour_of(photos / path): label for path, label, _ in project.predict(photos).rows}
    assert said == {"red": "red", "green": "green", "blue": "aardvark", "grey": "irrelevant"}
    project.undo()
    assert project.model().labels == ("red", "green", "irrelevant")


KILLED_IMPORT = """
import os, signal, sys
from samosa_jax.labelling import ledger, project

class Dying(list):
    def __iter__(self):  # the classes are written after the answers
        os.kill(os.getpid(), signal.SIGKILL)

add = ledger.Ledger.add_import
ledger.Ledger.add_import = lambda self, source, answers, _: add(self, source, answers, Dying())
project.Project(sys.argv[1]).label(sys.argv[2])
"""


def test_a_kill_in_the_middle_of_an_import_leaves_the_earlier_answers(project, photos):
    answers, before = answer_truly(project.next(6), photos), labels(project)
    killed = subprocess.run([sys.executable, "-c", KILLED_IMPORT, project.path, answers])
    assert killed.returncode == -signal.SIGKILL and labels(project) == before
    assert sum(project.label(answers).new.values()) == 6


def test_a_second_command_is_refused(project):
    with filelock.FileLock(project.path / ".lock"), pytest.raises(SamosaError, match="Another"):
        project.label({"0/1.png": "red"})


def test_a_half_filled_table_is_never_overwritten(project, photos, monkeypatch, capsys):
    first = fill(project.next(3).folder / "labels.csv", lambda row: "red")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Ledger, "add_query", lambda *_: 1 / 0)  # as if killed just before it
        project.next(3)
    second = fill(project.path / "queries/002/labels.csv", lambda row: "skip")
    before = first.read_bytes(), second.read_bytes()
    assert project.next(3).folder.name == "003"
    assert cli.main(["predict", str(project.path), str(photos), f"--out={first}"]) == 1
    assert cli.main(["export", str(project.path), f"--out={first.parent}"]) == 1
    own = table(photos.parent / "own.csv", "", "path,label", "0/1.png,red")
    assert cli.main(["predict", str(project.path), str(photos), f"--out={own}"]) == 1
    assert capsys.readouterr().err.count("Choose another") == 3
    assert (first.read_bytes(), second.read_bytes()) == before
    assert project.label(second).new == {"skip": 3}


def test_photos_come_go_and_move_and_each_is_embedded_once(project, photos, embedded):
    query = project.next(6)
    answers = answer_truly(query, photos)
    moved, deleted = (photos / each.path for each in query.picks[:2])
    moved.rename(photos / "moved.png")
    deleted.unlink()
    paint(photos / "new.png", "red", 500)
    paint(
        moved, "red" if colour_of(photos / "moved.png") == "blue" else "blue", 501
    )  # another photo under the old name
    assert sum(project.label(answers).new.values()) == 6
    status = project.status()
    assert (status.images, status.pool, sum(embedded)) == (61, 56, 2)
    assert content_id(moved) not in labels(project)


def test_a_project_moves_with_its_images_or_is_told_where_they_are(project, photos, tmp_path):
    (new := tmp_path / "new").mkdir()
    moved = Project(project.path.rename(new / "project"))
    photos.rename(new / "photos")
    assert len(moved.next(3).picks) == 3
    (new / "photos").rename(tmp_path / "far")
    with pytest.raises(SamosaError, match="samosa relocate"):
        moved.next()
    assert moved.status().images == 60
    with pytest.raises(SamosaError, match="None of the project's images"):
        moved.relocate(tmp_path / "examples")
    assert moved.relocate(tmp_path / "far") == (60, 60)
    assert moved.next(3).pending == 3


def test_a_project_among_its_images_is_not_scanned(photos, encoder):
    project = Project.init(photos / "p", photos, CLASSES, encoder=str(encoder), image_size=28)
    paint(project.next(3).folder / "to-sort" / "turned.png", "red", 77)
    (photos / "loop").symlink_to(photos)
    assert project.status().images == 60


def test_damaged_and_oversized_files_are_listed_and_skipped(project, photos, monkeypatch):
    (photos / "empty.jpg").touch()
    (photos / "half.png").write_bytes((photos / "0/0.png").read_bytes()[:400])
    (photos / "link.png").symlink_to("nowhere")
    (photos / "notes.txt").write_text("no image")
    Image.new("RGB", (100, 100)).save(photos / "huge.png")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1000)
    query = project.next(100)
    assert len(query.picks) == 60 and "exceeds limit" in query.unusable["huge.png"]
    listed = [row["path"] for row in read_rows(project.path / "unusable.csv")]
    assert listed == ["empty.jpg", "half.png", "huge.png", "link.png"]
    assert list(project.predict(photos).unusable) == listed


def test_embedding_resumes_and_mends_a_damaged_cache(tmp_path, encoder, embedded, monkeypatch):
    make_album(tmp_path / "photos", each=70)
    monkeypatch.setattr(cache, "_SAVE_SECONDS", -1)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        embed = Encoder.embed
        patch.setattr(Encoder, "embed", lambda self, x: 1 / 0 if embedded else embed(self, x))
        patch.setattr("samosa_jax.labelling.encoders.batches", lambda x, _: (x[:200], x[200:]))
        start(tmp_path, encoder, examples=False)
    project = start(tmp_path, encoder, examples=False)
    assert embedded == [200, 80]
    smaller = min(project.path.glob("features/*"), key=lambda path: path.stat().st_size)
    smaller.write_bytes(smaller.read_bytes()[:300])
    assert project.status().images == 280 and embedded == [200, 80, 80]


def test_audit_answers_judge_the_classifier_and_never_train_it(project, photos):
    query = project.next(6, audit=20)
    audited = {each.id for each in query.picks[:20]}
    assert not any(each.suggestion for each in query.picks[:20])
    project.label(answer_truly(query, photos))
    files = sorted(photos.rglob("*.png"))
    before = project.model().probabilities(files)
    said = dict(zip(map(content_id, files), before.argmax(1), strict=True))

    project.label({each.path: "green" for each in query.picks[:20]})
    np.testing.assert_array_equal(project.model().probabilities(files), before)
    status, green = project.status(), sum(said[id] == 1 for id in audited)
    assert status.estimate.accuracy == status.estimate.recall == (green, 20) and 0 < green < 20
    assert sum(status.counts.values()) == 2 + 6


@pytest.mark.parametrize("strategy", ["random", "samosa", "eaoa"])
def test_the_experiments_strategies_pick_on_features(strategy, project, photos):
    for _ in range(2):
        query = project.next(8, strategy)
        assert sum(project.label(answer_truly(query, photos)).new.values()) == 8
    assert [each.strategy for each in project.status().queries] == [strategy] * 2


def test_full_networks_pick_and_export(photos, tmp_path):
    network = quick(train__epochs=25, augment__shift=0)
    project = Project.init(tmp_path / "p", photos, CLASSES, network=network, image_size=8)
    for strategy in (None, "herding"):
        project.label(answer_truly(project.next(12, strategy), photos))
    project.export(tmp_path / "model")
    rows = load_model(tmp_path / "model").predict(photos).rows
    assert rows == project.predict(photos).rows
    assert np.mean([label == truth(photos / path) for path, label, _ in rows]) > 0.9


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("init q --images=photos --classes=red,Skip", "cannot be a class"),
        ("init q --images=photos --classes=a/b", "each class is also a folder"),
        ("init q --images=photos", "Name the classes"),
        ("init q --images=nowhere --classes=red", "no images in"),
        ("init q --images=photos --classes=red,greens --examples=examples", "nearest is 'greens'"),
        ("init q --images=photos --classes=red --encoder=photos", "Cannot load the encoder"),
        ("init q --images=photos --classes=red --encoder=project/encoder --image-size=30", "of 7"),
        ("init photos --images=photos --classes=red", "not an empty folder"),
        ("init project --images=photos --classes=red --encoder=project/encoder", "already"),
        ("next photos", "not a labelling project"),
        ("next project --budget=6000", "1 to 5,000"),
        ("next project --budget=many", "invalid int"),
        ("next project --strategy=fixed_precision", "hidden labels"),
        ("next project --strategy=vaal", "--network"),
        ("label project missing.csv", "missing.csv"),
        ("predict project nowhere", "not a folder"),
    ],
)
def test_a_mistake_is_named(arguments, message, project, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert cli.main(arguments.split()) == 1
    assert message in capsys.readouterr().err and not (tmp_path / "q").exists()


def test_a_newer_or_damaged_ledger_is_named_and_left_alone(project):
    path = project.path / "samosa.sqlite"
    with sqlite3.connect(path) as connection:
        connection.execute("PRAGMA user_version = 2")
    with pytest.raises(SamosaError, match="newer samosa_jax"):
        project.undo()
    path.write_bytes(b"not a database" * 100)
    with pytest.raises(SamosaError, match="restore it"):
        project.undo()
    assert path.read_bytes() == b"not a database" * 100
