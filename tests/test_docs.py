"""Run every example of the manual, page by page, on small files and with short budgets."""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import polars as pl
import pytest

import longplay
from longplay.cli.main import app

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```(sh|python|toml)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if BLOCK.search(page.read_text())
]

# `make` and `pip` are what `make test` and `make wheel` themselves run.
SHELL = """
set -eu
make() { :; }
pip() { :; }
longplay() {
    case $1 in
        compare|train|tune) command longplay "$@" --budget 2 ;;
        serve) command longplay "$@" --port 8000 &
            curl -s --retry 60 --retry-delay 1 --retry-connrefused http://127.0.0.1:8000/health ;;
        *) command longplay "$@" ;;
    esac
}
curl() { command curl --noproxy 127.0.0.1 --fail "$@"; }
"""
PYTHON = """import functools, longplay
for name in ("compare", "train"):
    setattr(longplay, name, functools.partial(getattr(longplay, name), budget=2))
"""
SMALLER = {
    "200000": "3000",
    "[200_000]": "[1000]\nepisodes = 20",
    "budget = 20": "budget = 0.05",
    "[0, 1, 2]": "[0]",
    "[1, 2]": "[1]",
}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """What the examples take for granted."""
    folder = tmp_path_factory.mktemp("files")
    events = longplay.simulate("moody", events=4000).rename({"feedback": "rating"})
    items = events.select("item", title="Film " + pl.col("item"), genres=pl.col("item").str.tail(1))
    tables = {
        **dict.fromkeys(["events", "ratings", "log"], events[:3000]),
        "pairs": events[3000:],
        "recent": events[:5].drop("user", "episode"),
        "movies": items.unique(),
        "tags": events[:200].select("user", "item", "time", tag=pl.col("item").str.head(1)),
    }
    for name, table in tables.items():
        table.write_csv(folder / f"{name}.csv")
    longplay.train(events, "bc", settings={"steps": 5}, out=folder / "model.longplay")
    shutil.copytree(ROOT / "examples", folder / "examples")
    return folder


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_examples_run(page, files, tmp_path):
    folder, text = shutil.copytree(files, tmp_path / "page"), page.read_text()
    for large, small in SMALLER.items():
        text = text.replace(large, small)
    script = SHELL
    for language, code in BLOCK.findall(text):
        if language == "toml":  # its first line is a comment with its name
            (folder / code.split()[1]).write_text(code)
        else:
            script += code if language == "sh" else f"python - <<'END'\n{PYTHON}{code}END\n"
    with socket.create_server(("127.0.0.1", 0)) as free:
        script = script.replace("8000", str(free.getsockname()[1]))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    with (tmp_path / "output").open("w") as output:
        options = {"env": os.environ | {"PATH": path}, "stdout": output, "stderr": output}
        process = subprocess.Popen(
            ["bash", "-c", script], cwd=folder, start_new_session=True, **options
        )
        try:
            assert process.wait(300) == 0, (tmp_path / "output").read_text()[-3000:]
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def test_the_references_name_every_command_and_function():
    commands, api = ((ROOT / "docs" / name).read_text() for name in ("commands.md", "api.md"))
    assert [
        c.callback for c in app.registered_commands if f"| `{c.callback.__name__}" not in commands
    ] == []
    assert [name for name in dir(longplay) if name not in api] == []


def test_links_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for name, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / name if name else page
            assert target.exists(), f"{page.name}: {name}"
            if anchor:
                titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
                slugs = [
                    re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles
                ]
                assert anchor in slugs, f"{page.name}: {name}#{anchor}"
