"""Finds a pretrained model's files."""

from pathlib import Path


def model_file(source: str, name: str) -> Path:
    """The file `name` of a local folder, or of a Hugging Face model, which is downloaded once."""
    if (folder := Path(source).expanduser()).is_dir():
        return folder / name
    import huggingface_hub

    # A copy on disk is taken without asking the hub, so the model doesn't change under its user.
    cached = huggingface_hub.try_to_load_from_cache(source, name)
    return Path(
        cached if isinstance(cached, str) else huggingface_hub.hf_hub_download(source, name)
    )
