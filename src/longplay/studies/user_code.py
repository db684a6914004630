"""Files and users' code, for workers that may share no folder with the process that started them."""

import site
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from longplay.registry import look_in, source_files


@dataclass(frozen=True)
class SharedFile:
    """A file of the parent's. `executor.share` makes one."""

    path: Path
    #: Ray's reference to its content. Without one, the worker is on the parent's machine.
    content: Any = None

    @contextmanager
    def local(self) -> Iterator[Path]:
        """Where this process can read it."""
        if self.content is None:
            yield self.path
            return
        import ray

        with tempfile.TemporaryDirectory() as folder:
            copy = Path(folder, self.path.name)
            copy.write_bytes(ray.get(self.content))
            yield copy


#: For each folder that users' modules are imported from, their text by their path within it.
UserCode = dict[Path, dict[Path, bytes]]


def is_users_class(name: str) -> bool:
    """Whether a model's or a world's name is `module:Class`, or `module:ID` for Gymnasium.

    >>> [is_users_class(name) for name in ("mine:Policy", "cql", "moody:3", "gym:Feed-v0")]
    [True, False, False, False]
    """
    module, _, member = name.partition(":")
    return module != "gym" and member[:1].isidentifier()


def user_code(names: Iterable[str]) -> UserCode:
    """The code of the users' classes among these models and worlds."""
    code: UserCode = {}
    for name in filter(is_users_class, names):
        files = source_files(name)
        top = sys.modules[name.partition(":")[0].partition(".")[0]]
        packages = [Path(folder) for folder in getattr(top, "__path__", [])]
        for file in files:
            root = next((each for each in packages if file.is_relative_to(each)), file).parent
            if not _is_installed(root) and (packages or _is_imported_from(file)):
                code.setdefault(root.absolute(), {})[file.relative_to(root)] = file.read_bytes()
    return code


def _is_installed(root: Path) -> bool:
    """A package that was installed may have compiled parts, so every node needs its own."""
    return str(root) in [*site.getsitepackages(), site.getusersitepackages()]


def _is_imported_from(file: Path) -> bool:
    """A `random.py` that is beside the user's module must not hide the library on a worker."""
    found = PathFinder.find_spec(file.stem)
    return found is not None and found.origin == str(file)


_copies: dict[Path, tempfile.TemporaryDirectory] = {}  # kept for as long as the worker lives


def make_importable(code: UserCode) -> None:
    """On a worker. The parent's own folder is best, as the code may read other files from it."""
    for root, files in code.items():
        if root in _copies:
            continue
        if all((root / f).is_file() and (root / f).read_bytes() == files[f] for f in files):
            look_in(root)
            continue
        folder = _copies[root] = tempfile.TemporaryDirectory(prefix="longplay-code-")
        for file, text in files.items():
            Path(folder.name, file).parent.mkdir(parents=True, exist_ok=True)
            Path(folder.name, file).write_bytes(text)
        sys.path.insert(0, folder.name)  # ahead of any older copy that the node has
