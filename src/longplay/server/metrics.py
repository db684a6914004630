"""What `/metrics` tells Prometheus. Counts are of one copy of the server, since it started."""

import time
from collections.abc import Mapping
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from longplay.server.watcher import Watcher

_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)


class Metrics:
    def __init__(self, arms: Mapping[str, Watcher]) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        own: dict[str, Any] = {"namespace": "longplay", "registry": self.registry}
        self.latency = Histogram(
            "request_seconds", "Time to answer.", ["route"], buckets=_SECONDS, **own
        )
        self.errors = Counter(
            "errors", "Replies with a status of 400 or more.", ["route", "status"], **own
        )
        self.lists = Counter("lists", "Lists served.", ["arm"], **own)
        self.clicked = Counter("clicked_lists", "Lists that got positive feedback.", ["arm"], **own)
        self.unknown_items = Counter("unknown_items", "Items that the model lacks.", ["arm"], **own)
        age = Gauge(
            "model_age_seconds", "Since the served model's file was written.", ["arm"], **own
        )
        for arm, watcher in arms.items():
            age.labels(arm).set_function(watcher.age)
            for each in (self.lists, self.clicked, self.unknown_items):
                each.labels(arm)  # so that it is there at 0


class Timer:
    """Measures each request. A path with no route has no label of its own, so labels stay few."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self.app, self.metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        began, status = time.perf_counter(), 500

        async def noting(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self.app(scope, receive, noting)
        finally:
            route = getattr(scope.get("route"), "path", "other")
            self.metrics.latency.labels(route).observe(time.perf_counter() - began)
            if status >= 400:
                self.metrics.errors.labels(route, status).inc()
