"""Write a model as ONNX."""

from longplay.api.load import load
from longplay.datasets.files.output import PathLike, check_target
from longplay.model.loader import Model


def export(file: PathLike | Model, out: PathLike, *, model: str | None = None) -> None:
    """Write a network model as ONNX. `examples/serve_onnx.py` serves it with onnxruntime alone."""
    from longplay.model.onnx_export import export_onnx

    check_target(out, file)
    export_onnx(load(file, model=model, device="cpu"), out)
