"""Run a study: each cell is saved as it ends, so a stopped study resumes."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

import polars as pl
from pydantic import BaseModel

from longplay.datasets.files.output import replacing, write_table
from longplay.errors import LongplayError, in_words, logger
from longplay.evaluation.metrics.intervals import Estimate
from longplay.evaluation.results import Comparison, LogFacts, Scores
from longplay.progress import progress_bar
from longplay.storage.model_file import read_file, write_file
from longplay.studies.cells import Cell, CellWork, ComparisonCell, metrics_of, run_cell, saved_draws
from longplay.studies.digests import code_digests
from longplay.studies.executor import run_tasks, share
from longplay.studies.findings import Finding
from longplay.studies.grid import Source, Study, WorldSource, source_name
from longplay.studies.inputs import Snapshot, take_snapshot
from longplay.studies.migration import adopt_released_cells
from longplay.studies.summary import findings
from longplay.studies.verdict_audit import Judged
from longplay.tasks import find_task

_NAMES = ["source", "world", "logger", "settings", "model", "metric", "reason"]
_SCHEMA = {
    **dict.fromkeys(_NAMES, pl.String),
    **dict.fromkeys(["population", "events", "seed"], pl.Int64),
    **dict.fromkeys(["value", "low", "high", "seconds"], pl.Float64),
}


class StudyResult(BaseModel):
    title: str
    cells: int
    #: Cells found in the folder from an earlier run.
    resumed: int
    failures: list[str]
    findings: list[Finding]
    results: str
    report: str | None = None
    #: For ratings: each log's full comparison.
    comparisons: dict[str, Comparison] = {}


def run_study(
    study: Study, out: Path, fits: Path, ray: str | None, device: str = "auto"
) -> StudyResult:
    kind = Cell if find_task(study.task).cell_per_model else ComparisonCell
    code = code_digests(study)
    for source in study.sources():
        metrics_of(study, source)
    with _scratch(out) as folder:
        snapshots, unread = _snapshots(study, folder)
        logs = [
            kind(study, source, settings, seed, None, snapshot.identity, code)
            for source, snapshot in snapshots.items()
            for settings in study.combinations()
            for seed in study.seeds
        ]
        models = [cell for log in logs for cell in log.model_cells()]
        if adopted := adopt_released_cells(logs + models, out):
            logger.info(f"Keeping the results of {adopted:,} cells that release 0.1.0 ran.")
        resumed = len({cell.key for cell in logs + models if cell.saved_in(out).exists()})
        run = partial(_run_cells, snapshots=snapshots, out=out, fits=fits, ray=ray, device=device)
        errors = run("logs", logs)  # first, so that each twin is fitted once
        if all(cell.key in errors for cell in logs):
            raise LongplayError(next(iter((unread | errors).values())))
        errors |= run("models", models)
    failures = [f"{name}: {error}" for name, error in unread.items()] + [
        f"{source_name(c.source)}{_varied(c)}, seed {c.seed}, {c.label or 'the log'}: {errors[c.key]}"
        for c in logs + models
        if c.key in errors
    ]
    rows: list[dict[str, Any]] = []
    comparisons: dict[str, Comparison] = {}
    judged = []
    for log in (log for log in logs if log.key not in errors):
        record, arrays = read_file(log.saved_in(out))
        if "comparison" in record:
            comparison, name = Comparison(**record["comparison"]), source_name(log.source)
            rows += _rating_rows(log, comparison)
            first = comparisons.setdefault(name + _varied(log), comparison)
            failures += [
                f"{name}, {label}: {m.error}" for label, m in first.models.items() if m.error
            ]
            continue
        found = Judged(log.source, LogFacts(**record["facts"]), saved_draws(record, arrays, ""), {})
        for role, draws in found.references.items():
            rows += _rows(log, f"({role})", {"return": draws.estimate()})
        for cell in (cell for cell in log.model_cells() if cell.key not in errors):
            record, arrays = read_file(cell.saved_in(out))
            validation, test = (saved_draws(record, arrays, p) for p in ("validation/", "test/"))
            scores = Scores(validation, test, record["long_term"], record["unsupported"])
            found.field[cell.label or ""] = scores
            estimates = {name: draws.estimate() for name, draws in test.items()}
            rows += _rows(cell, cell.label, estimates, record["seconds"])
        judged.append(found)
    table = pl.DataFrame(rows, _SCHEMA)
    write_table(table, out / "results.parquet")
    return StudyResult(
        title=study.title,
        cells=len({cell.key for cell in logs + models}),
        resumed=resumed,
        failures=failures,
        findings=findings(study, table, judged),
        results=str(out / "results.parquet"),
        comparisons=comparisons,
    )


@contextmanager
def _scratch(out: Path) -> Iterator[Path]:
    """Within the study's folder, so that the next run clears what a killed one has left."""
    folder = out / ".snapshots"
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _snapshots(study: Study, folder: Path) -> tuple[dict[Source, Snapshot], dict[str, str]]:
    """Those of the sources that can be read, and the others' errors by their names."""
    snapshots, errors = {}, {}
    for source in study.sources():
        try:
            snapshots[source] = take_snapshot(source, folder)
        except Exception as error:  # one log's failure must not cost the others their results
            errors[source_name(source)] = in_words(error)
    return snapshots, errors


def _run_cells(
    label: str,
    cells: list[Cell],
    snapshots: dict[Source, Snapshot],
    out: Path,
    fits: Path,
    ray: str | None,
    device: str,
) -> dict[str, str]:
    """Run and save the cells that are not saved yet. Gives the errors, by the cells' keys."""
    shared = cache(partial(share, ray=ray))

    def work(cell: Cell) -> CellWork:
        file, names = snapshots[cell.source].file, {cell.fit_name, cell.log_cell.fit_name}
        earlier = {name: shared(fits / name) for name in names if (fits / name).exists()}
        return CellWork(cell, device, shared(file) if file else None, earlier)

    waiting = {cell.key: cell for cell in cells if not cell.saved_in(out).exists()}
    tasks, errors = [work(cell) for cell in waiting.values()], {}
    names = cells[0].study.names() if cells else []
    with progress_bar(label) as show:
        for done, outcome in enumerate(run_tasks(run_cell, tasks, ray, names, device), 1):
            for name, content in outcome.fits.items():
                with replacing(fits / name) as scratch:
                    scratch.write_bytes(content)
            if outcome.error is not None:  # not saved, so the next run tries it again
                errors[outcome.key] = outcome.error
            else:
                write_file(waiting[outcome.key].saved_in(out), outcome.record, outcome.arrays)
            show(done / len(tasks))
    return errors


def _varied(cell: Cell) -> str:
    """The settings that differ between the grid's combinations."""
    combinations = cell.study.combinations()
    varied = (
        key for key in cell.settings if len({json.dumps(each[key]) for each in combinations}) > 1
    )
    return "".join(f" {key}={cell.settings[key]}" for key in varied)


def _rows(
    cell: Cell, model: str | None, estimates: dict[str, Estimate], seconds: float | None = None
) -> list[dict[str, Any]]:
    shared: dict[str, Any] = {"source": source_name(cell.source), "settings": _varied(cell).strip()}
    shared |= {"seed": cell.seed, "model": model, "seconds": seconds}
    if isinstance(cell.source, WorldSource):
        shared |= cell.source.model_dump(exclude={"propensities"})
    return [shared | {"metric": name} | dict(each) for name, each in estimates.items()]


def _rating_rows(cell: Cell, comparison: Comparison) -> Iterator[dict[str, Any]]:
    for label, model in comparison.models.items():
        for protocol, profile in ({} if model.error else model.protocols).items():
            found = {
                f"{protocol}/{group}/{name}": e
                for group, each in profile.groups.items()
                for name, e in each.items()
            }
            found |= {f"{protocol}/window/{name}": Estimate(value=v) for name, v in profile.windows}
            yield from _rows(cell, label, found, model.seconds)
