"""Show what optimising the session is for."""

from longplay.api.compare import compare
from longplay.api.outputs import new_folder
from longplay.api.simulate import simulate
from longplay.datasets.files.output import PathLike
from longplay.evaluation.results import Comparison


def demo(out: PathLike | None = None, *, seed: int = 0, device: str = "auto") -> Comparison:
    """In `clickbait`, compare CQL with the same network trained to chase the next rating."""
    folder = new_folder(out, "longplay-demo")
    simulate("clickbait", "mixed", 250_000, out=folder / "clickbait.csv", seed=seed)
    return compare(
        folder / "clickbait.csv",
        ["cql", "rating-chaser=cql", "popular", "random"],
        # A session here can last 100 items, so CQL looks further ahead than by default.
        settings={
            "cql.gamma": 0.98,
            "cql.steps": 2400,
            "rating-chaser.gamma": 0,
            "rating-chaser.steps": 800,
        },
        world="clickbait",
        out=folder,
        refit=False,
        seed=seed,
        device=device,
    )
