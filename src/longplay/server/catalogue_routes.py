"""The routes for similar items, and for changes to the item table."""

from typing import Any

from fastapi import APIRouter

from longplay.server.arms import Arms
from longplay.server.journal import Journal
from longplay.server.messages import (
    ItemRows,
    ItemsReply,
    ItemsRequest,
    SimilarItems,
    SimilarRequest,
)
from longplay.server.stores.protocol import Store

_NOT_LISTED = (
    "{} The rows of {:,} new items are kept, but they are in no list until you run "
    "`longplay train --from FILE --items TABLE --out FILE`."
)


def catalogue_routes(arms: Arms, store: Store, journal: Journal | None) -> APIRouter:
    router = APIRouter()
    for watcher in arms.watchers.values():
        watcher.store = store
        watcher.take_in_items()

    def similar(request: SimilarRequest) -> dict[str, Any]:
        """The items that are most like one."""
        service = arms.serving(None)[1]
        if request.reads_table:
            service.posted.refresh(store)
        return {"items": service.similar(request), "model": service.version}

    similar.__annotations__["request"] = SimilarRequest.with_rules()
    router.post("/similar", response_model=SimilarItems)(similar)

    @router.post("/items")
    def put_items(request: ItemsRequest | ItemRows) -> ItemsReply:
        """Add or change rows of the item table. A column that is left out stays."""
        rows = request.items if isinstance(request, ItemsRequest) else request
        services = [watcher.service for watcher in arms.watchers.values()]
        cells = services[0].posted.cells_of(rows)
        (added, changed), *_ = [each.posted.checked(store, cells) for each in services]
        for each in services:
            each.posted.add(store, cells)
        if journal:
            journal.items(cells)
        first, *_ = watchers = arms.watchers.values()
        for watcher in watchers:
            watcher.take_in_items()
        unknown = {item for item, _, _ in cells} - first.service.titles.keys()
        note = _NOT_LISTED.format(first.trouble, len(unknown)) if unknown else None
        return ItemsReply(added=added, changed=changed, unknown_items=sorted(unknown), note=note)

    return router
