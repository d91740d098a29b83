"""A project as it stands now, with every image embedded."""

import collections
from collections.abc import Collection, Sequence

import numpy as np

from samosa_jax.config import Config
from samosa_jax.files import building_folder
from samosa_jax.labelling.cache import cached_inputs
from samosa_jax.labelling.encoders import Encoder
from samosa_jax.labelling.folder import ProjectFolder
from samosa_jax.labelling.learning import Learning
from samosa_jax.labelling.status import Share, Status, describe_queries, estimate
from samosa_jax.labelling.vocabulary import IRRELEVANT, SKIP
from samosa_jax.training.process import prepare_process

_SAME_LOOK = 0.1


class Survey:
    def __init__(self, folder: ProjectFolder) -> None:
        prepare_process()
        self._folder, self._encoder = folder, _own_encoder(folder)
        self.asked = folder.ledger.asked()
        self._embed()
        if edits := self._find_edits():
            folder.keep_ids(edits)
            self._embed()
        self.unusable = folder.scan.unusable_with(self._encoded.unreadable)
        folder.list_unusable(self.unusable)
        self.images = [id for id in self._encoded.ids if id in self.paths]
        self.pool = [id for id in self.images if id not in self._seen]

    def _embed(self) -> None:
        folder, examples = self._folder, self._folder.examples()
        self.labels, self.paths = folder.ledger.labels(), folder.scan.paths()
        self._seen = {*self.labels, *(each.id for each in self.asked)}
        # An answer goes on teaching after its photo is deleted.
        wanted = {id: examples.get(id) for id in self._seen} | self.paths
        self._encoded = cached_inputs(self._encoder, folder.features, folder.images, wanted)
        self._row_of = {id: row for row, id in enumerate(self._encoded.ids)}

    def _find_edits(self) -> dict[str, str]:
        """Photos that were tagged or saved again in place, and look as they did: new id to old."""
        former, edits = self._folder.ledger.former_ids(), {}
        taken = {each.id for each in self.asked}
        for path, id, _ in self._folder.scan.files:
            old = former.get(path, id)
            is_replaced = old in self._seen and old not in self.paths and id not in taken
            if is_replaced and {id, old} <= self._row_of.keys():
                before, now = (np.float32(self._encoded.inputs[self._row_of[i]]) for i in (old, id))
                if np.std(now - before) < _SAME_LOOK * np.std(before):
                    edits[id] = old
        return edits

    def learning(self, newly_audited: Collection[str] = ()) -> Learning:
        stored = self._folder.settings["network"]
        return Learning(
            self._encoder,
            self._encoded,
            self._folder.ledger.classes(),
            self.labels,
            {each.id: each.query for each in self.asked},
            {*newly_audited, *(each.id for each in self.asked if each.audit)},
            Config.parse(stored) if stored else None,
            self._folder.checkpoints,
        )

    def predict(self, learning: Learning, ids: Sequence[str]) -> list[str]:
        if not ids:
            return []
        rows = [self._row_of[id] for id in ids]
        model = learning.model
        return [model.labels[i] for i in model.classify(self._encoded.inputs[rows]).argmax(1)]

    def status(self) -> Status:
        ledger, embedded = self._folder.ledger, self._row_of.keys()
        audited = {each.id for each in self.asked if each.audit}
        judged = [id for id in audited & embedded if self.labels.get(id, SKIP) != SKIP]
        found = None
        if judged and (learning := self.learning()).has_examples:
            found = estimate([self.labels[id] for id in judged], self.predict(learning, judged))
        counts = collections.Counter(v for id, v in self.labels.items() if id not in audited)
        return Status(
            images=len(self.images),
            pool=len(self.pool),
            unusable=self.unusable,
            counts={label: counts[label] for label in (*ledger.classes(), IRRELEVANT, SKIP)},
            queries=describe_queries(ledger.strategies(), self.asked, self.labels),
            audit=Share(len(judged), len(audited)),
            estimate=found,
        )


def _own_encoder(folder: ProjectFolder) -> Encoder:
    """The project's copy, so that its features stay comparable wherever and whenever it opens."""
    side, source = folder.settings["image_size"], folder.settings["encoder"]
    if source and not folder.encoder.exists():
        with building_folder(folder.encoder) as draft:
            Encoder(side, source).save(draft)
    return Encoder(side, source and str(folder.encoder))
