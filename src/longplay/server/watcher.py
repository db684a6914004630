"""Follow a model file as it is replaced, and the new items that are sent to the server."""

import hashlib
import time
from collections.abc import Callable
from pathlib import Path
from threading import Event, Lock

from longplay.datasets.files.output import PathLike
from longplay.errors import logger
from longplay.server.posted_items import PostedItems
from longplay.server.service import Service
from longplay.server.stores.protocol import Store
from longplay.tasks import Model

_INTERVAL = 0.5  # seconds


class Watcher:
    """`service` is swapped in one assignment, once the new one is ready. A request keeps its own."""

    def __init__(self, path: PathLike, load: Callable[[Path], Model], explore: float) -> None:
        self.path, self.load, self.explore = Path(path).expanduser(), load, explore
        self.seen, self.service = self._stamp(), self._open()
        #: Where the posted items are.
        self.store: Store | None = None
        self.lock = Lock()
        self.tried: tuple[PostedItems, bytes] | None = None
        self.trouble: str | None = None

    def watch(self, stop: Event) -> None:
        while not stop.wait(_INTERVAL):
            self.refresh()

    def refresh(self) -> None:
        with self.lock:
            self._follow_file()
        self.take_in_items()

    def take_in_items(self) -> None:
        """Serve the posted items that the model lacks, or else say why not in `trouble`."""
        if self.store is None:
            return
        with self.lock:
            (posted := self.service.posted).refresh(self.store)
            if not posted.stamp or (state := (posted, posted.stamp)) == self.tried:
                return
            self.tried, self.trouble = state, None
            try:
                self.service = self.service.with_posted_items()
            except Exception as error:  # the model still serves the items that it has
                self.trouble = str(error)
                logger.error(f"The new items are in no list: {error}")

    def _follow_file(self) -> None:
        if (stamp := self._stamp()) == self.seen:
            return
        self.seen = stamp
        try:
            before, self.service = self.service.model.card.rules.context_features, self._open()
            logger.info(f"Now serving model {self.service.version}.")
            now = {feature.name for feature in self.service.model.card.rules.context_features}
            if lost := [feature.name for feature in before if feature.name not in now]:
                logger.error(f"It does not read {', '.join(lost)}, so requests with that get 422.")
        except Exception as error:  # whatever is wrong with the new file, the old model still works
            logger.error(f"Keeping model {self.service.version}: {error}")

    def age(self) -> float:
        """Seconds since the served model's file was written. A bad one in its place does not count."""
        return time.time() - self.written

    def _open(self) -> Service:
        model = self.load(self.path)
        with self.path.open("rb") as file:
            version = hashlib.file_digest(file, "sha256").hexdigest()[:12]
        service = Service(model, version, self.explore)
        self.written = self.path.stat().st_mtime
        return service

    def _stamp(self) -> tuple[int, int, int] | None:
        try:
            status = self.path.stat()
        except OSError:
            return None
        return status.st_ino, status.st_mtime_ns, status.st_size
