import jax

from samosa_jax import Network, Readout, Strategy, top


class FilteredMargin(Strategy):
    """The smallest margin between two known classes, among images that look known."""

    threshold: float = 0.5  # an option: --config.strategy.threshold=0.2

    def readouts(self):
        return {"detector": Readout(Network("detector", open_set=True))}

    def summarize(self, outputs):  # one image, on the device
        probabilities = jax.nn.softmax(outputs["detector"].logits)
        (first, second), _ = jax.lax.top_k(probabilities[:-1], 2)
        return {"margin": first - second, "unknown": probabilities[-1]}

    def select(self, outputs, history, state, key, budget):  # all candidates, on the host
        return top(-outputs["margin"], budget, accepted=outputs["unknown"] < self.threshold)
