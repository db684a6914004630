"""Find a world by its name, `name:population`, `module:Class`, or a TOML file."""

import os
from pathlib import Path

from longplay.errors import LongplayError, unknown
from longplay.registry import users_class
from longplay.settings import read_toml
from longplay.worlds.generated.config import RandomConfig, draw_config
from longplay.worlds.generated.world import RandomWorld
from longplay.worlds.population import WorldConfig
from longplay.worlds.protocol import World
from longplay.worlds.shop import Shop, ShopConfig
from longplay.worlds.simulated import WORLDS, SimulatedWorld

WORLD_NAMES = (*WORLDS, "shop", "random")

WorldLike = str | os.PathLike[str] | World


def open_world(world: WorldLike) -> World:
    if isinstance(world, World):
        return world
    text = os.fspath(world)
    if text.lower().endswith(".toml"):
        values = read_toml(Path(text).expanduser(), "world")
        return _built_in(str(values.pop("base", "moody")), values)
    name, _, population = text.partition(":")
    if population[:1].isidentifier() and name not in WORLD_NAMES:
        made = users_class(text)()
        if not isinstance(made, World):
            raise LongplayError(f"{text} is not a world. Run `longplay check {text}` to see why.")
        return made
    return _built_in(name, {"population": population or 0})


def world_name(world: WorldLike | None) -> str | None:
    if isinstance(world, World):
        return type(world).__name__
    return None if world is None else os.fspath(world)


def _built_in(name: str, changes: dict[str, object]) -> World:
    if name not in WORLD_NAMES:
        raise unknown("world", name, WORLD_NAMES)
    if name == "shop":
        return Shop(ShopConfig.parse(changes))
    if name == "random":
        seed = RandomConfig.parse({"population": changes.get("population", 0)}).population
        return RandomWorld(RandomConfig.parse(draw_config(seed).model_dump() | changes))
    return SimulatedWorld(WorldConfig.parse(WORLDS[name].model_dump() | changes))
