"""Find a world by its name, `name:population`, `module:Class`, a TOML file or a Gymnasium id."""

import os
from pathlib import Path

import gymnasium

from longplay.errors import LongplayError, unknown
from longplay.registry import names_a_class, users_class, users_module
from longplay.settings import read_toml
from longplay.worlds.external import GymWorld, make_environment
from longplay.worlds.generated.config import RandomConfig, draw_config
from longplay.worlds.generated.world import RandomWorld
from longplay.worlds.population import WorldConfig
from longplay.worlds.protocol import World
from longplay.worlds.shop import Shop, ShopConfig
from longplay.worlds.simulated import WORLDS, SimulatedWorld

WORLD_NAMES = (*WORLDS, "shop", "random")

WorldLike = str | os.PathLike[str] | World | gymnasium.Env


def open_world(world: WorldLike) -> World:
    if isinstance(world, World):
        return world
    if isinstance(world, gymnasium.Env):
        return GymWorld(world)
    text = os.fspath(world)
    if text.lower().endswith(".toml"):
        values = read_toml(Path(text).expanduser(), "world")
        return _built_in(str(values.pop("base", "moody")), values)
    name, _, rest = text.partition(":")
    if name == "gym":
        return GymWorld(make_environment(rest))
    if name in WORLD_NAMES or not rest[:1].isidentifier():
        return _built_in(name, {"population": rest or 0})
    if not names_a_class(text):
        users_module(text)
        return GymWorld(make_environment(rest))
    made = users_class(text)()
    if not isinstance(made, World | gymnasium.Env):
        raise LongplayError(f"{text} is not a world. Run `longplay check {text}` to see why.")
    return open_world(made)


def world_name(world: WorldLike | None) -> str | None:
    if isinstance(world, World):
        return type(world).__name__
    if isinstance(world, gymnasium.Env):
        return world.spec.id if world.spec else type(world.unwrapped).__name__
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
