"""The record of a comparison. The terminal, the report and `--json` are views of it."""

from typing import Any

from pydantic import BaseModel

from longplay.mdp.fitting import CurvePoint
from longplay.metrics.errors import Windows
from longplay.metrics.intervals import Estimate
from longplay.metrics.offline import HeldOutSummary
from longplay.studies.inspection import ChosenRules


class Protocol(BaseModel):
    task: str
    log: str
    split: str
    train_events: int
    valid_events: int
    test_events: int
    items: int
    seeds: list[int]
    budget: float | None
    # Next item
    rules: ChosenRules | None = None
    world: str | None = None
    test: HeldOutSummary | None = None
    # Ratings
    #: The protocol that `metrics` and the pick are under: frozen or stream.
    main: str | None = None
    #: Test records in each group.
    groups: dict[str, int] = {}
    causal: bool = True


class ErrorProfile(BaseModel):
    """A rating model's errors under one protocol."""

    #: RMSE and MAE for each group of test records.
    groups: dict[str, dict[str, Estimate]] = {}
    windows: Windows
    #: The distribution of prediction minus rating.
    bins: list[float]
    shares: list[float]
    #: Whether the model took in the test's ratings as they came.
    updates: bool


class ModelResult(BaseModel):
    model: str
    settings: dict[str, Any]
    #: On the test events, and in the world if there is one; the mean over the seeds.
    metrics: dict[str, Estimate] = {}
    #: What the pick was made by.
    validation: dict[str, Estimate] = {}
    seconds: float = 0.0
    file: str | None = None
    curve: list[CurvePoint] = []
    protocols: dict[str, ErrorProfile] = {}
    error: str | None = None


class Verdict(BaseModel):
    pick: str
    #: The pick, fitted again on the whole log.
    file: str | None = None
    confident: bool
    reasons: list[str]


class Comparison(BaseModel):
    protocol: Protocol
    #: The metrics to show first.
    headline: list[str]
    models: dict[str, ModelResult]
    references: dict[str, Estimate] | None = None
    #: By model and protocol: its RMSE with tags, less that without.
    tag_effects: dict[str, dict[str, Estimate]] = {}
    verdict: Verdict
    report: str | None = None
