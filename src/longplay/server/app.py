"""The routes."""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from threading import Event, Thread
from typing import Annotated, Any

from fastapi import FastAPI, Path, Query, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import HTMLResponse, JSONResponse, PlainTextResponse, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from pydantic_core import to_json

from longplay.errors import LongplayError
from longplay.explanations.results import Explanation
from longplay.report.renderer import render
from longplay.server.arms import Arms, Challenger
from longplay.server.catalogue_routes import catalogue_routes
from longplay.server.guard import Guard
from longplay.server.journal import Journal
from longplay.server.live_state import LiveState, Shown, decision_id, owner_of
from longplay.server.messages import (
    EventsRequest,
    ExplainRequest,
    FeedbackRequest,
    PredictRequest,
    RecentEvents,
    Recommendations,
    RecommendRequest,
)
from longplay.server.metrics import Metrics, Timer
from longplay.server.stores.locations import open_store
from longplay.server.stores.protocol import Store, StoreError
from longplay.server.watcher import Watcher

_MOST_BUTTONS = 5


def make_app(
    watcher: Watcher,
    journal: Journal | None = None,
    token: str | None = None,
    challenger: Challenger | None = None,
    store: Store | None = None,
) -> FastAPI:
    live = LiveState(store or open_store(None, journal.path if journal else None), journal)
    arms = Arms(watcher, challenger)
    metrics = Metrics(arms.watchers)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        stop = Event()
        for each in arms.watchers.values():
            Thread(target=each.watch, args=[stop], daemon=True).start()
        yield
        stop.set()
        live.close()

    app = FastAPI(
        title="longplay",
        version=version("longplay"),
        lifespan=lifespan,
        redoc_url=None,
        docs_url=None,
        servers=[{"url": "."}],  # every address is relative, so that a proxy may add a prefix
    )
    app.add_middleware(Guard, token=token)
    app.add_middleware(Timer, metrics=metrics)
    page = render("try.html")

    @app.exception_handler(LongplayError)
    async def mistake(_: Request, error: LongplayError) -> Response:
        return JSONResponse({"detail": str(error)}, 422)

    @app.exception_handler(RequestValidationError)
    async def malformed(request: Request, error: RequestValidationError) -> Response:
        """Say where and why, without sending the input back: it may not even be valid JSON."""
        found = [
            {"loc": [ascii(part).strip("'") for part in each["loc"]], "msg": each["msg"]}
            for each in error.errors()[:10]
        ]
        if request.method == "POST" and "json" not in request.headers.get("content-type", ""):
            found = [{"loc": ["header", "content-type"], "msg": "Send application/json."}]
        return JSONResponse({"detail": found}, 422)

    @app.exception_handler(OSError)
    async def unwritable(_: Request, error: OSError) -> Response:
        return JSONResponse({"detail": f"The log cannot be written: {error}"}, 507)

    @app.exception_handler(StoreError)
    async def unavailable(_: Request, error: StoreError) -> Response:
        detail = f"The store is down, so try again later: {error}"
        return JSONResponse({"detail": detail}, 503, {"Retry-After": "1"})

    async def recommend(request: RecommendRequest) -> Response:
        owner, now = owner_of(request.user, request.episode), time.time_ns()
        decision = decision_id(owner, now)
        arm, service = arms.serving(request.user or request.episode or decision)
        request = service.informed(request, await live.events_before(request, service.scale), now)
        if request.reads_table:
            selector = await run_in_threadpool(service.table_selector, request, live.store)
        else:
            selector = service.selector(request)
        if not (lists := service.look_up(request, selector)):
            lists = await run_in_threadpool(service.recommend, request, selector)
        picks = service.picks(lists)
        chances = lists.propensities[0, : len(picks)].tolist()
        unknown_items = service.unknown_items(request)
        metrics.lists.labels(arm).inc()
        metrics.unknown_items.labels(arm).inc(len(unknown_items))
        if items := [pick["item"] for pick in picks]:
            shown = Shown(items, request.episode, service.in_slates, arm)
            await live.add_decision(owner, decision, shown)
            if journal:
                line = service.decision_line(request, items, chances) | arms.logged(arm)
                journal.decision(decision=decision, time=now, **line)
        reply = {
            "items": picks,
            "decision": decision,
            "model": service.version,
            "propensity": chances[0] if chances else None,
            "arm": arm,
            "unknown_items": unknown_items,
            "known_user": service.knows(request.user),
        }
        return Response(to_json(reply), media_type="application/json")

    recommend.__annotations__["request"] = RecommendRequest.with_rules()
    app.post("/recommend", response_model=Recommendations)(recommend)

    app.include_router(catalogue_routes(arms, live.store, journal))

    @app.post("/feedback")
    async def feedback(request: FeedbackRequest) -> dict[str, bool]:
        """Record the feedback to one pick. Sending it again changes nothing."""
        if clicked := await live.add_feedback(request, watcher.service.scale):
            metrics.clicked.labels(clicked.arm or arms.serving(request.decision)[0]).inc()
        return {"logged": journal is not None}

    @app.post("/events")
    async def events(request: EventsRequest) -> dict[str, int]:
        """Record what users did for themselves. Their next lists reflect it."""
        return {"kept": await live.add_events(request.events, watcher.service.scale)}

    @app.get("/users/{user:path}")
    async def recent_events(user: Annotated[str, Path(min_length=1)]) -> RecentEvents:
        """The events that the store has of a user, oldest first."""
        return RecentEvents.of(user, await live.events_of(user, watcher.service.scale))

    @app.delete("/users/{user:path}", status_code=204)
    async def forget(user: Annotated[str, Path(min_length=1)]) -> None:
        """Erase a user from the store. `train --from` on the log then erases them from the model."""
        await live.forget(user)

    @app.post("/explain")
    async def explain(request: ExplainRequest) -> Explanation:
        service = arms.serving(request.user or request.episode)[1]
        recent = await live.events_before(request, service.scale)
        request = service.informed(request, recent, time.time_ns())
        return await run_in_threadpool(service.explain, request)

    @app.post("/predict")
    def predict(request: PredictRequest) -> dict[str, Any]:
        service = watcher.service
        return {"predictions": service.predict(request), "model": service.version}

    @app.get("/health")
    async def health() -> dict[str, str]:
        other = {"challenger": challenger.watcher.service.version} if challenger else {}
        return {"status": "ok", "model": watcher.service.version, **other}

    @app.get("/metrics", response_class=PlainTextResponse)
    async def measurements() -> Response:
        """For Prometheus."""
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    @app.get("/items")
    def items(q: Annotated[str, Query(max_length=200)] = "") -> dict[str, Any]:
        """Items whose titles hold `q`, and some values that feedback takes."""
        service = watcher.service
        stride = max(len(service.levels) // _MOST_BUTTONS, 1)
        levels = sorted(service.levels[::-stride][:_MOST_BUTTONS])
        return {"items": service.search(q), "levels": levels, "name": service.model.card.model}

    @app.get("/", include_in_schema=False)
    async def try_it() -> HTMLResponse:
        return HTMLResponse(page)

    @app.get("/docs", include_in_schema=False)
    async def docs() -> HTMLResponse:
        return get_swagger_ui_html(openapi_url="openapi.json", title="longplay")

    return app
