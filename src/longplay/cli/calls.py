"""Between a command and its function: the arguments in, and the result out."""

import json
from collections.abc import Iterable
from typing import Any

from longplay.cli import options as o


def passed(arguments: dict[str, Any], *kept_back: str) -> dict[str, Any]:
    """A command's arguments as its function takes them."""
    every = arguments | arguments.get("reading", {})
    taken = {name: every[name] for name in every if name not in ("json", "reading", *kept_back)}
    if "settings" in taken:
        taken["settings"] = o.parse_settings(taken["settings"])
    return taken


def show(result: Any, as_json: bool, view: str) -> None:
    if as_json:
        print(result.model_dump_json(indent=2))
    else:
        from longplay.report import terminal

        getattr(terminal, f"show_{view}")(result)


def show_text(record: dict[str, Any], as_json: bool, lines: Iterable[str]) -> None:
    print(json.dumps(record) if as_json else "\n".join(lines))


def show_frame(frame: Any, out: str | None, as_json: bool, key: str) -> None:
    from longplay.datasets.files.output import as_csv

    if as_json:
        print(json.dumps({"rows": len(frame), "file": out} if out else {key: frame.to_dicts()}))
    elif out:
        print(f"Wrote {len(frame):,} rows to {out}.")
    else:
        print(as_csv(frame), end="")
