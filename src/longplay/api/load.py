"""Open a model file."""

import os

from longplay.datasets.files.output import PathLike
from longplay.tasks import Model, load_model


def load(file: PathLike | Model, *, model: str | None = None, device: str = "auto") -> Model:
    """Open a model file. One of your own class opens only if `model` names that `module:Class`."""
    return load_model(file, device, model) if isinstance(file, str | os.PathLike) else file
