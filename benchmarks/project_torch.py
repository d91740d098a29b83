"""DINOv2 in PyTorch, from files to features, with decoding done ahead by a loader's worker."""

import numpy as np
import torch
from PIL import Image, ImageOps
from transformers import AutoModel

from benchmarks.worker import seconds_of, serve

MEAN, STD = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]


class Embedder(torch.utils.data.Dataset):
    def __init__(self, model: str, side: int, files: list[str]) -> None:
        self._side, self._files = side, files
        self._device = "cuda" if torch.cuda.is_available() else "cpu"
        self._models = {
            kind: AutoModel.from_pretrained(model).to(self._device, getattr(torch, kind))
            for kind in ("float32", "bfloat16")
        }

    def __len__(self) -> int:
        return len(self._files)

    def __getitem__(self, index: int) -> torch.Tensor:
        with Image.open(self._files[index]) as image:
            image.draft(None, (4 * self._side,) * 2)
            square = ImageOps.fit(image.convert("RGB"), (self._side,) * 2, Image.Resampling.BICUBIC)
        return (torch.tensor(np.asarray(square)).movedim(2, 0) / 255 - MEAN) / STD

    @torch.inference_mode()
    def features(self, kind: str) -> list:
        model, loader = self._models[kind], torch.utils.data.DataLoader(self, 16, num_workers=1)
        found = [model(x.to(self._device, model.dtype)).pooler_output for x in loader]
        return torch.cat(found).float().tolist()

    def time(self, kind: str) -> float:
        return seconds_of(self.features, kind)


if __name__ == "__main__":
    serve(Embedder)
