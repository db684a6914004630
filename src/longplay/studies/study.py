"""Run a study: each cell is saved as it ends, so a stopped study resumes."""

import json
import logging
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl
from pydantic import BaseModel

from longplay.errors import LongplayError
from longplay.metrics.intervals import Estimate
from longplay.progress import progress_bar
from longplay.storage import read_file, write_file
from longplay.studies.cells import Cell, metrics_of, run_cell, saved_draws
from longplay.studies.digests import code_digests
from longplay.studies.executor import renew_workers, run_tasks
from longplay.studies.findings import Finding
from longplay.studies.grid import Study, WorldSource, source_name
from longplay.studies.results import Comparison, LogFacts, Scores
from longplay.studies.summary import findings
from longplay.studies.verdict_audit import Judged
from longplay.tables.writing import write_table

logger = logging.getLogger("longplay")

_SCHEMA = {
    **dict.fromkeys(
        ["source", "world", "logger", "settings", "model", "metric", "reason"], pl.String
    ),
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


def run_study(study: Study, out: Path, cache: Path, ray: str | None) -> StudyResult:
    if code := code_digests(study):
        renew_workers()
    logs = [
        Cell(study, source, settings, seed, None, cache, code)
        for source in study.sources()
        for settings in study.combinations()
        for seed in study.seeds
    ]
    for log in logs:
        metrics_of(study, log.source)
    models = [cell for log in logs for cell in _model_cells(log)]
    resumed = sum(_path(out, key).exists() for key in {cell.key for cell in logs + models})
    errors = {}
    for label, cells in {"logs": logs, "models": models}.items():  # so each twin is fitted once
        waiting = list(
            {cell.key: cell for cell in cells if not _path(out, cell.key).exists()}.values()
        )
        with progress_bar(label) as show:
            for done, (key, record, arrays) in enumerate(run_tasks(run_cell, waiting, ray), 1):
                if "error" in record:  # not saved, so the next run tries it again
                    errors[key] = record["error"]
                else:
                    write_file(_path(out, key), record, arrays)
                show(done / len(waiting))
        if all(cell.key in errors for cell in logs):
            raise LongplayError(next(iter(errors.values())))
    failures = [
        f"{source_name(c.source)}{_varied(c)}, seed {c.seed}, {c.label or 'the log'}: {errors[c.key]}"
        for c in logs + models
        if c.key in errors
    ]
    rows: list[dict[str, Any]] = []
    comparisons: dict[str, Comparison] = {}
    judged = []
    for log in (log for log in logs if log.key not in errors):
        record, arrays = read_file(_path(out, log.key))
        if study.task == "ratings":
            comparison = comparisons.setdefault(
                f"{source_name(log.source)}{_varied(log)}", Comparison(**record["comparison"])
            )
            rows += _rating_rows(log, Comparison(**record["comparison"]))
            failures += [
                f"{source_name(log.source)}, {name}: {m.error}"
                for name, m in comparison.models.items()
                if m.error
            ]
            continue
        found = Judged(log.source, LogFacts(**record["facts"]), saved_draws(record, arrays, ""), {})
        rows += [
            _row(log, f"({role})", "return", draws.estimate())
            for role, draws in found.references.items()
        ]
        for cell in (cell for cell in _model_cells(log) if cell.key not in errors):
            record, arrays = read_file(_path(out, cell.key))
            validation, test = (
                saved_draws(record, arrays, prefix) for prefix in ("validation/", "test/")
            )
            scores = found.field[cell.label or ""] = Scores(
                validation, test, record["long_term"], record["unsupported"]
            )
            rows += [
                _row(cell, cell.label, name, d.estimate(), record["seconds"])
                for name, d in scores.test.items()
            ]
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


def _model_cells(log: Cell) -> list[Cell]:
    return [replace(log, label=label) for label in log.recipes[0] if log.study.task != "ratings"]


def _path(out: Path, key: str) -> Path:
    return out / "cells" / f"{key}.longplay"


def _varied(cell: Cell) -> str:
    """The settings that differ between the grid's combinations."""
    combinations = cell.study.combinations()
    varied = (
        key for key in cell.settings if len({json.dumps(each[key]) for each in combinations}) > 1
    )
    return "".join(f" {key}={cell.settings[key]}" for key in varied)


def _row(
    cell: Cell, model: str | None, metric: str, estimate: Estimate, seconds: float | None = None
) -> dict[str, Any]:
    simulated = (
        cell.source.model_dump(exclude={"propensities"})
        if isinstance(cell.source, WorldSource)
        else {}
    )
    where = {
        "source": source_name(cell.source),
        "settings": _varied(cell).strip(),
        "seed": cell.seed,
    }
    return (
        simulated | where | {"model": model, "metric": metric, "seconds": seconds} | dict(estimate)
    )


def _rating_rows(cell: Cell, comparison: Comparison) -> Iterator[dict[str, Any]]:
    for label, model in comparison.models.items():
        for protocol, profile in ({} if model.error else model.protocols).items():
            found = {
                f"{group}/{name}": e
                for group, each in profile.groups.items()
                for name, e in each.items()
            }
            found |= {f"window/{name}": Estimate(value=value) for name, value in profile.windows}
            yield from (
                _row(cell, label, f"{protocol}/{name}", e, model.seconds)
                for name, e in found.items()
            )
