"""A study's logs and worlds' files, read once by the parent, so that all cells get the same."""

import pickle
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from longplay.datasets.log import Log, k_core
from longplay.datasets.log_reader import read_log
from longplay.evaluation.world_scores import any_world
from longplay.studies import preparations
from longplay.studies.digests import file_digest, log_digest
from longplay.studies.grid import DataSource, Source, WorldSource
from longplay.studies.user_code import SharedFile
from longplay.worlds.logs import simulate_log
from longplay.worlds.protocol import World


@dataclass(frozen=True)
class Snapshot:
    """A source as it was when the study began."""

    #: What stands for it in a cell's key.
    identity: Any
    #: The log, or the world's file if it has one.
    file: Path | None = None


def take_snapshot(source: Source, folder: Path) -> Snapshot:
    """Writes it in `folder`, so that the parent holds only one log at a time."""
    if isinstance(source, DataSource):
        log = _read(source)
        identity = log_digest(log)
        with (folder / identity).open("wb") as file:
            pickle.dump(log, file)
        return Snapshot(identity, folder / identity)
    world = Path(source.world).expanduser()
    if not world.is_file():
        return Snapshot((source.model_dump(), []))
    content = file_digest(world)
    copy = shutil.copyfile(world, folder / f"{content}{world.suffix}")
    return Snapshot((source.model_dump(), [content]), copy)


def open_log(source: Source, snapshot: SharedFile | None, device: str) -> Log:
    if isinstance(source, WorldSource):
        world = open_world(source, snapshot, device)
        frame = simulate_log(world, source.logger, source.events, seed=0)
        return read_log(frame if source.propensities else frame.drop("propensity", strict=False))
    assert snapshot
    with snapshot.local() as path, path.open("rb") as file:
        return pickle.load(file)


def open_world(source: WorldSource, snapshot: SharedFile | None, device: str) -> World:
    if snapshot is None or source.population is not None:
        return any_world(source.place, device)
    with snapshot.local() as path:
        return any_world(path, device)


def _read(source: DataSource) -> Log:
    if source.rule == "lastfm":
        log = preparations.lastfm(Path(source.path))
    else:
        own = {"path", "name", "rule", "min_events"}
        log = read_log(source.path, **source.model_dump(exclude=own, exclude_none=True))
        log = preparations.tagged_pairs(log, source.rule == "tag-rows") if source.rule else log
    return k_core(log, source.min_events) if source.min_events else log
