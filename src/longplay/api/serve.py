"""Serve a model over HTTP."""

import logging
import os
import signal
import socket
import threading
from contextlib import ExitStack
from functools import partial

from longplay.datasets.files.output import PathLike
from longplay.errors import LongplayError, logger, need_extra
from longplay.tasks import load

SHARE = 0.1
_LAST_REPLIES = 5  # seconds to finish them in; Docker kills a container after 10


def serve(
    file: PathLike,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    token: str | None = None,
    explore: float = 0.0,
    log: PathLike | None = None,
    store: PathLike | None = None,
    challenger: PathLike | None = None,
    share: float | None = None,
    salt: str = "",
    model: str | None = None,
    device: str = "auto",
) -> None:
    """Serve until stopped. `token` (or LONGPLAY_TOKEN) is required on any address but loopback.

    A `challenger` serves a `share` of the users, by default a tenth. Another `salt` picks others.
    Users' recent events are kept in the `store` (or LONGPLAY_STORE): a file, or a `redis://` URL.
    """
    uvicorn, *_ = (
        need_extra(name, "serve") for name in ("uvicorn", "fastapi", "prometheus_client")
    )
    from longplay.server.app import make_app
    from longplay.server.arms import Challenger
    from longplay.server.guard import is_loopback
    from longplay.server.journal import Journal
    from longplay.server.stores.locations import open_store
    from longplay.server.watcher import Watcher

    token = token or os.environ.get("LONGPLAY_TOKEN")
    if not token and not is_loopback(host):
        raise LongplayError(
            f"Serving on {host} needs a bearer token: set LONGPLAY_TOKEN, or --token."
        )
    if not 0 <= explore <= 1:
        raise LongplayError("--explore must be from 0 to 1.")
    if not challenger and (share is not None or salt):
        raise LongplayError("--share and --salt are for an online test. Give --challenger too.")
    if share is not None and not 0 < share < 1:
        raise LongplayError("--share must be above 0 and below 1, such as 0.1 for a tenth.")
    if challenger and not log:
        logger.warning("Without --log, `longplay experiment` will have nothing to judge.")
    watch = partial(Watcher, load=partial(load, model=model, device=device), explore=explore)
    rival = Challenger(watch(challenger), share or SHARE, salt) if challenger else None
    watcher, journal = watch(file), Journal(log) if log else None
    store = store or os.environ.get("LONGPLAY_STORE")
    app = make_app(watcher, journal, token, rival, open_store(store) if store else None)
    try:
        listening = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=2048
        )
    except (OSError, OverflowError) as error:
        raise LongplayError(
            f"Cannot listen on {host}:{port}: {error}. Try another --port."
        ) from None
    listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    logger.info(f"Serving {file} at http://{host}:{listening.getsockname()[1]}")
    # Notes on requests are in the replies.
    logger.addFilter(lambda record: record.levelno != logging.WARNING)
    options = {"access_log": False, "timeout_graceful_shutdown": _LAST_REPLIES}
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning", **options))
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            # Once it has stopped, uvicorn raises the signal again, which would end us as a failure.
            before = signal.signal(signal.SIGTERM, server.handle_exit)
            stack.callback(signal.signal, signal.SIGTERM, before)
        server.run([listening])
