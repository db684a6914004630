"""Serve a model over HTTP."""

import logging
import os
import socket

from longplay.datasets.files.output import PathLike
from longplay.errors import LongplayError, logger, need_extra
from longplay.tasks import load


def serve(
    file: PathLike,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    token: str | None = None,
    explore: float = 0.0,
    log: PathLike | None = None,
    model: str | None = None,
    device: str = "auto",
) -> None:
    """Serve until stopped. `token` (or LONGPLAY_TOKEN) is required on any address but loopback."""
    uvicorn, _ = need_extra("uvicorn", "serve"), need_extra("fastapi", "serve")
    from longplay.server.app import make_app
    from longplay.server.guard import is_loopback
    from longplay.server.journal import Journal
    from longplay.server.watcher import Watcher

    token = token or os.environ.get("LONGPLAY_TOKEN")
    if not token and not is_loopback(host):
        raise LongplayError(
            f"Serving on {host} needs a bearer token: set LONGPLAY_TOKEN, or --token."
        )
    if not 0 <= explore <= 1:
        raise LongplayError("--explore must be from 0 to 1.")
    watcher = Watcher(file, lambda path: load(path, model=model, device=device), explore)
    app = make_app(watcher, Journal(log) if log else None, token)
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
    uvicorn.Server(uvicorn.Config(app, log_level="warning", access_log=False)).run([listening])
