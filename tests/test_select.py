"""`select` on a caller's own arrays."""

import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import stats
from scipy.special import softmax

from samosa_jax import SamosaError, select
from samosa_jax.strategies import STRATEGIES, Samosa

N, K = 200, 4
RNG = np.random.default_rng(0)
LOGITS, FEATURES = RNG.normal(size=(N, K)), RNG.normal(size=(N, 8))
LABELS = np.where(np.arange(N) % 10 == 0, np.arange(N) // 10 % K, -1)
POOL = np.flatnonzero(LABELS < 0)


def best(scores, budget=7):
    return POOL[np.argsort(-scores[POOL])[:budget]].tolist()


@pytest.mark.parametrize("convert", [np.asarray, torch.tensor, np.ndarray.tolist])
def test_entropy_takes_any_array_and_gives_unlabelled_rows_best_first(convert):
    rows = select("entropy", budget=7, labels=convert(LABELS), logits=convert(LOGITS))
    assert isinstance(rows, np.ndarray)
    assert rows.tolist() == best(stats.entropy(softmax(LOGITS, 1), axis=1))


def test_samosa_rejects_unknowns_only_where_there_are_any():
    sam, sgd = RNG.normal(size=(2, N, K + 1))
    distance = np.abs(softmax(sam, 1) - softmax(sgd, 1)).sum(1)
    accepted = (sam.argmax(1) < K) & (sgd.argmax(1) < K)
    given = {"budget": 7, "labels": LABELS, "sam": sam, "sgd": sgd}
    assert select("samosa", num_known=K, **given).tolist() == best(distance * accepted)
    assert select(Samosa(), **given).tolist() == best(distance) != best(distance * accepted)


def test_mqnet_compares_projections_by_cosine():
    rescaled = FEATURES * np.random.default_rng(1).uniform(0.1, 10, (N, 1))
    given = {"budget": 7, "labels": LABELS, "logits": LOGITS}
    first, second = (select("mqnet", csi={"features": x}, **given) for x in (FEATURES, rescaled))
    assert first.tolist() == second.tolist()


def test_st_conal_takes_a_teacher_students_and_options():
    students = RNG.normal(size=(N, 3, K))
    kl = stats.entropy(softmax(LOGITS / 0.5, 1)[:, None], softmax(students, 2), axis=2).mean(1)
    options = {"temperature": 0.5, "skip_first": False}
    rows = select(
        "st_conal", budget=7, labels=LABELS, teacher=LOGITS, students=students, options=options
    )
    assert rows.tolist() == best(kl)


def test_coreset_needs_no_logits_and_keeps_away_from_the_labelled():
    distances = np.linalg.norm(FEATURES[:, None] - FEATURES[LABELS >= 0], axis=2).min(1)
    assert select("coreset", budget=3, labels=LABELS, features=FEATURES)[0] == best(distances)[0]


def test_logarithms_of_zero_and_options_that_are_lists_are_taken():
    class Weighted(STRATEGIES["entropy"]):
        weights: list[float] = [1.0]  # noqa: RUF012

    probabilities = softmax(LOGITS, 1) * (LOGITS.min(1, keepdims=True) < LOGITS)
    with np.errstate(divide="ignore"):
        rows = select(Weighted(), budget=7, labels=LABELS, logits=np.log(probabilities))
    assert rows.tolist() == best(stats.entropy(probabilities, axis=1))


def test_ties_follow_the_seed_and_a_small_pool_is_taken_whole():
    def pick(seed, budget=5):
        return select("margin", budget=budget, labels=LABELS, logits=0 * LOGITS, seed=seed).tolist()

    assert pick(0) == pick(0) != pick(1) and pick(0) != sorted(pick(0))
    assert sorted(pick(0, 999)) == POOL.tolist()
    assert not len(select("random", budget=5, labels=np.zeros(N)))


def outputs_for(strategy):
    extras = {"loss": FEATURES[:, 0], "binary": LOGITS, "distances": abs(LOGITS), "primary": LOGITS}
    given = {}
    for name, readout in strategy.readouts().items():
        is_stacked = readout.views or readout.weights == "snapshots" or readout.dropout_samples
        shape = (N, *[3] * bool(is_stacked), readout.network.num_logits(K))
        given[name] = {"logits": RNG.normal(size=shape)}
        given[name] |= {} if is_stacked else {"features": FEATURES, **extras}
    return given


@pytest.mark.parametrize("name", [n for n, s in STRATEGIES.items() if not s.peeks_at_pool_labels])
@pytest.mark.parametrize("starts_unlabelled", [False, True])
def test_every_strategy_runs_two_queries(name, starts_unlabelled):
    strategy = STRATEGIES[name](**{"meta_epochs": 1} if name == "mqnet" else {})
    labels, state, given = (
        np.full(N, -1) if starts_unlabelled else LABELS.copy(),
        {},
        outputs_for(strategy),
    )
    if starts_unlabelled and strategy.needs_labels and strategy.reads_labelled:
        with pytest.raises(SamosaError, match="needs a labelled image"):
            select(strategy, budget=10, labels=labels, num_known=K, **given)
        return
    for _ in range(2):
        rows = select(strategy, budget=10, labels=labels, num_known=K, state=state, **given)
        assert len(set(rows)) == 10 and (labels[rows] == -1).all()
        labels[rows] = rows % (K + 1)


def test_the_state_carries_eaoas_factor_from_one_query_to_the_next():
    labels, state, given = LABELS.copy(), {}, outputs_for(STRATEGIES["eaoa"]())
    for factor in (5, 4, 3):  # every pick turns out unknown
        labels[select("eaoa", budget=8, labels=labels, num_known=K, state=state, **given)] = K
        assert state["strategy"]["factor"] == factor


@pytest.mark.parametrize(
    ("name", "given", "message"),
    [
        ("badge", {"logits": LOGITS}, "Badge needs features=.$"),
        ("badge", {}, "needs logits= and features="),
        ("samosa", {"sgd": LOGITS}, "needs sam=.$"),
        ("learning_loss", {"logits": LOGITS}, "the output 'loss'"),
        ("entropy", {"logits": LOGITS[POOL]}, r"logits= has the shape \[180, 4\].*\[200, classes"),
        ("st_conal", {"teacher": LOGITS, "students": LOGITS}, "200, snapshots, classes"),
        ("samosa", {"sam": LOGITS, "sgd": LOGITS, "num_known": K}, "takes 5: the last for unknown"),
        ("entropy", {"logits": LOGITS[:, :3]}, "labels holds 3, but there are 3"),
        ("entropy", {"logits": LOGITS * np.nan}, "not finite"),
        ("entropy", {"logits": softmax(LOGITS, 1)}, "holds probabilities"),
        ("entropy", {"logit": LOGITS}, "logit= is not an input"),
        ("entropy", {"logits": torch.ones(N, K, requires_grad=True)}, "logits= is not an array"),
        ("random", {"labels": LABELS * np.nan}, "or -1 if it is unlabelled"),
        ("random", {"budget": 0.1}, "budget must be a whole number"),
        ("fixed_precision", {}, "hidden labels"),
    ],
)
def test_a_missing_or_misshapen_input_is_named(name, given, message):
    with pytest.raises(SamosaError, match=message):
        select(name, **{"budget": 5, "labels": LABELS} | given)


def test_the_pytorch_example_learns(capsys):
    runpy.run_path(str(Path(__file__).parents[1] / "docs/examples/pytorch_loop.py"))
    first, *_, last = (
        float(line.split()[-1][:-1]) for line in capsys.readouterr().out.splitlines()
    )
    assert last > max(90, first + 5)
