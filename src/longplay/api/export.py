"""Write a model as ONNX."""

from pkgutil import resolve_name

from longplay.datasets.files.output import PathLike, check_target
from longplay.tasks import Model, find_task, load


def export(file: PathLike | Model, out: PathLike, *, model: str | None = None) -> None:
    """Write a network model as ONNX. `examples/serve_onnx.py` serves it with onnxruntime alone."""
    from longplay.model.onnx_export import export_onnx

    check_target(out, file)
    fitted = load(file, model=model, device="cpu")
    export_onnx(resolve_name(find_task(fitted.card.task).onnx_graph)(fitted), out)
