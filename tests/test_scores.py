import jax
import numpy as np
import pytest
from helpers import MODEL, random_images
from scipy.special import softmax

from samosa_jax import Outputs, samis_p, self_ensemble_kl
from samosa_jax.config import AugmentConfig
from samosa_jax.data.augment import NO_AUGMENTATION
from samosa_jax.seeds import Seed
from samosa_jax.strategies import Samosa, SamosaL, StConal
from samosa_jax.training.checkpoints import Checkpoints
from samosa_jax.training.devices import Devices
from samosa_jax.training.feed import Feed
from samosa_jax.training.learner import Learner
from samosa_jax.training.predict import Predictor, View, predict

IMAGES, ROWS = random_images(50), np.arange(3, 48)
SAMOSA = Samosa()


@pytest.fixture(scope="module")
def weights():
    """Five networks, with heads scaled up so that their probabilities differ."""
    every = [Learner(MODEL, NO_AUGMENTATION).init(jax.random.key(i)).variables for i in range(5)]
    for variables in every:
        variables["params"]["head"]["kernel"] *= 30
    return every


def probabilities(variables):
    return softmax(np.float64(jax.jit(MODEL.apply)(variables, IMAGES[ROWS]).logits), -1)


def samosa_outputs(weights, devices=1, resident=None, batch_size=7, **options):
    predictors = {"sam": Predictor(MODEL, weights[0]), "sgd": Predictor(MODEL, weights[1])}
    feed = Feed(IMAGES, Devices.local(devices), resident)
    return predict(predictors, SAMOSA.summarize, feed, ROWS, batch_size=batch_size, **options)


def test_samis_p_over_a_pool_equals_numpys(weights):
    sam, sgd = probabilities(weights[0]), probabilities(weights[1])
    found = samosa_outputs(weights)
    np.testing.assert_allclose(found["score"], np.abs(sam - sgd).sum(1), atol=1e-5)
    np.testing.assert_array_equal(found["accepted"], (sam.argmax(1) < 2) & (sgd.argmax(1) < 2))


@pytest.mark.parametrize("skip_first", [True, False])
def test_the_self_ensemble_kl_over_a_pool_equals_numpys(weights, skip_first):
    predictors = {
        "teacher": Predictor(MODEL, weights[0]),
        "students": Predictor(MODEL, weights[1:]),
    }
    summarize, feed = StConal(skip_first=skip_first).summarize, Feed(IMAGES, Devices.local(1))
    found = predict(predictors, summarize, feed, ROWS, batch_size=7)
    teacher = probabilities(weights[0]) ** (1 / 0.7)
    teacher /= teacher.sum(1, keepdims=True)
    students = [probabilities(each) for each in weights[1 + skip_first :]]
    expected = np.mean([(teacher * np.log(teacher / each)).sum(1) for each in students], 0)
    np.testing.assert_allclose(found["score"], expected, rtol=1e-4, atol=1e-5)


def test_augmented_scores_depend_on_neither_batch_nor_devices(weights):
    view = View(AugmentConfig(), Seed("0"))
    one = samosa_outputs(weights, view=view)["score"]
    four = samosa_outputs(weights, devices=4, resident=True, batch_size=128, view=view)["score"]
    np.testing.assert_allclose(four, one, atol=1e-5)
    assert np.abs(one - samosa_outputs(weights)["score"]).max() > 1e-3


def test_both_networks_see_the_same_view(weights):
    found = samosa_outputs([weights[0]] * 2, view=View(AugmentConfig(), Seed("0")))
    np.testing.assert_allclose(found["score"], 0, atol=1e-7)


def test_scoring_resumes(weights, tmp_path):
    def interrupt(progress):
        if progress.done == 21:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        samosa_outputs(weights, checkpoints=Checkpoints(tmp_path, 0), report=interrupt)
    seen = []
    resumed = samosa_outputs(weights, checkpoints=Checkpoints(tmp_path), report=seen.append)
    assert seen[0].done == 14
    np.testing.assert_equal(resumed, samosa_outputs(weights))


def test_scores_by_hand():
    assert samis_p(np.array([0.5, 0.25, 0.25]), np.array([0.25, 0.0, 0.75])) == 1
    # A certain teacher against a student who gives its class a logit 2,000 too low.
    assert self_ensemble_kl(np.array([1e3, -1e3]), np.array([[-1e3, 1e3]])) == 2000


def test_an_image_is_accepted_only_if_both_networks_call_it_known():
    known, unknown = Outputs(np.array([2.0, 0, 1]), None), Outputs(np.array([1.0, 0, 2]), None)
    pairs = [(known, known), (known, unknown), (unknown, known), (unknown, unknown)]
    accepted = [SAMOSA.summarize({"sam": a, "sgd": b})["accepted"] for a, b in pairs]
    assert accepted == [True, False, False, False]


@pytest.mark.parametrize(
    ("strategy", "accepted", "expected"),
    [
        (Samosa(), [1, 1, 0, 0, 1], [1, 4, 0, 3]),
        (SamosaL(), [1, 1, 0, 0, 1], [0, 4, 1, 3]),
        (SamosaL(), [0, 0, 0, 0, 0], [3, 1, 4, 2]),
        (StConal(), [0, 0, 0, 0, 0], [3, 1, 4, 2]),
    ],
)
def test_selection_by_hand(strategy, accepted, expected):
    outputs = {"score": np.array([0.1, 0.8, 0.2, 0.9, 0.5]), "accepted": np.array(accepted, bool)}
    assert list(strategy.select(outputs, None, None, None, 4).picks) == expected
