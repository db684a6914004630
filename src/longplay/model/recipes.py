"""From model names and `--set` values to checked configs."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from longplay.errors import LongplayError, unknown
from longplay.model.card import Card
from longplay.registry import ModelTable
from longplay.settings import Settings


@dataclass(frozen=True)
class Recipe:
    """A model, ready to be built."""

    name: str
    cls: Any
    config: Settings

    @property
    def budgeted(self) -> bool:
        return getattr(self.cls, "budgeted", False)

    def build(self, domain: Any, seed: int, device: str) -> Any:
        if hasattr(self.cls, "create"):
            return self.cls.create(self.config, domain, seed, device)
        return self.cls(self.config, domain)


def config_class(cls: Any) -> type[Settings]:
    return getattr(cls, "Config", Settings)


def recipe_of(card: Card, table: ModelTable) -> Recipe:
    cls = table.find(card.model)
    return Recipe(card.model, cls, config_class(cls).parse(card.settings))


def make_recipes(
    models: str | Iterable[str],
    settings: Mapping[str, Any],
    table: ModelTable,
    general: Iterable[str] = (),
) -> tuple[dict[str, Recipe], dict[str, Any]]:
    """Recipes by label, and those of `settings` whose keys are `general`.

    A model is `name` or `label=name`. A setting is `label.key`, or `key` for all that have it.
    """
    names: dict[str, str] = {}
    for model in models.split(",") if isinstance(models, str) else models:
        label, _, name = model.strip().rpartition("=")
        if name == "all":
            names |= {name: name for name in (*table.field, *table.classes)}
        elif name:
            names[label or name] = name
    if not names:
        raise LongplayError("Name at least one model. `longplay models` lists them.")
    classes = {label: table.find(name) for label, name in names.items()}
    configs = {label: config_class(cls) for label, cls in classes.items()}
    fields = {label: each.model_fields for label, each in configs.items()}
    values: dict[str, dict[str, Any]] = {label: {} for label in names}
    shared = {key: value for key, value in settings.items() if key in general}
    for key in sorted(settings.keys() - shared, key=lambda key: "." in key):
        label, _, field = key.rpartition(".")
        if label and label not in names:
            raise unknown(f"model in the setting {key!r}:", label, names)
        if label and field in general and field not in fields[label]:
            raise LongplayError(f"{field} holds for every model. Write --set {field}=... instead.")
        takers = [label] if label else [label for label in names if field in fields[label]]
        takers = takers or [label for label in names if field in configs[label].removed]
        if not takers:
            known = dict.fromkeys([*general, *(name for each in fields.values() for name in each)])
            raise unknown("setting", key, known)
        for taker in takers:
            values[taker][field] = settings[key]
    recipes = {
        label: Recipe(name, classes[label], configs[label].parse(values[label]))
        for label, name in names.items()
    }
    return recipes, shared
