"""The record of a comparison. The terminal, the report and `--json` are views of it."""

from typing import Any

from pydantic import BaseModel

from longplay.mdp.fitting import CurvePoint
from longplay.metrics.intervals import Estimate
from longplay.metrics.offline import HeldOutSummary
from longplay.studies.inspection import ChosenRules


class Protocol(BaseModel):
    log: str
    split: str
    train_events: int
    valid_events: int
    test_events: int
    items: int
    rules: ChosenRules
    seeds: list[int]
    budget: float | None
    world: str | None
    test: HeldOutSummary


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
    verdict: Verdict
    report: str | None = None
