"""List the models and their settings."""

from typing import Any

from longplay.model.recipes import config_class
from longplay.registry import ModelTable
from longplay.tasks import TASKS, find_task


def models(task: str | None = None, name: str | None = None) -> list[dict[str, Any]]:
    """Each model's name, task, what it is, and its settings with their defaults; or one model's."""
    tables = [find_task(each).models for each in ([task] if task else TASKS)]
    if name:
        tables = [table for table in tables if name in table.classes] or tables[:1]
    return [_about(each, table) for table in tables for each in ([name] if name else table.classes)]


def _about(name: str, table: ModelTable) -> dict[str, Any]:
    cls = table.find(name)
    return {
        "name": name,
        "task": table.task,
        "about": (cls.__doc__ or "").partition("\n")[0],
        "settings": config_class(cls)().model_dump(),
    }
