"""Ways to pick under the fast recipe, on images held out of CIFAR-10's training set."""

import jax
import numpy as np

from samosa_jax import Network, Readout, samis_p, top
from samosa_jax.strategies.samosa import Samosa
from samosa_jax.sweep import grid, vary


class Snapshots(Samosa):
    """SAMIS-P between the first and last late snapshot of one detector: a third of the cost."""

    def readouts(self):
        return {"sgd": Readout(Network("sgd", open_set=True), "snapshots")}

    def summarize(self, outputs):
        early, *_, last = jax.nn.softmax(outputs["sgd"].logits)
        return {"score": samis_p(early, last), "accepted": last.argmax() != len(last) - 1}


class InTurn(Samosa):
    """SAMOSA, with each predicted class taking its best image in turn."""

    def summarize(self, outputs):
        return {**super().summarize(outputs), "class": outputs["sam"].logits.argmax()}

    def select(self, outputs, history, state, key, budget):
        order = np.lexsort((-outputs["score"], outputs["class"], ~outputs["accepted"]))
        groups = (outputs["class"] + (history.num_known + 1) * ~outputs["accepted"])[order]
        turn = np.arange(len(order)) - np.searchsorted(groups, groups)
        return top(-turn[order.argsort()], budget, outputs["accepted"])


def get_sweep() -> list[dict]:
    task = {
        "config": "studies/tuning_task.py",
        "data.known_fraction": 0.4,
        "query.budget": 250,
        "train.recipe": "fast",
    }
    own = [f"studies/other_picks.py:{name}" for name in ("Snapshots", "InTurn")]
    names = ["random", "samosa", "herding", *own]
    return grid(task, vary("strategy.name", names), vary("seed", [1, 15, 42]))
