"""Run a grid of logs, models, settings and seeds."""

from pathlib import Path

from longplay.api.outputs import new_folder
from longplay.datasets.files.output import PathLike
from longplay.learning.hardware import pick_device
from longplay.report.page import write_study_report
from longplay.studies.grid import read_study
from longplay.studies.study import StudyResult, run_study


def study(
    study: PathLike,
    *,
    out: PathLike | None = None,
    quick: bool = False,
    data: PathLike | None = None,
    cache: PathLike | None = None,
    ray: str | None = None,
    device: str = "auto",
) -> StudyResult:
    """Run a built-in study, or a TOML file's. Run it again with the same `out` to resume it."""
    if not (ray and device == "cuda"):  # then only the cluster needs a GPU
        pick_device(device)
    grid = read_study(str(study), quick, None if data is None else str(data))
    folder = new_folder(out or Path("longplay-out", Path(study).stem), "")
    fits = Path(cache or folder / "fits").expanduser().resolve()
    result = run_study(grid, folder, fits, ray, device)
    result.report = str(folder / "report.html")
    write_study_report(result, folder)
    return result
