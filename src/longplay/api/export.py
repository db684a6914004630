"""Write a model as ONNX, or its item vectors as a table."""

from pathlib import Path
from pkgutil import resolve_name

from longplay.datasets.files.output import PathLike, check_target, write_table
from longplay.errors import LongplayError
from longplay.tasks import Model, find_task, load


def export(file: PathLike | Model, out: PathLike, *, model: str | None = None) -> None:
    """Write any model's `item_vectors` to a `.parquet` file, or else a network model as ONNX.

    `examples/serve_onnx.py` serves an ONNX file with onnxruntime alone.
    """
    check_target(out, file)
    if (suffix := Path(out).suffix.lower()) == ".csv":
        raise LongplayError("A CSV file cannot hold vectors. Give --out a .parquet or .onnx name.")
    fitted = load(file, model=model, device="cpu")
    if suffix == ".parquet":
        return write_table(fitted.item_vectors(), out)
    from longplay.model.onnx_export import export_onnx

    export_onnx(resolve_name(find_task(fitted.card.task).onnx_graph)(fitted), out)
