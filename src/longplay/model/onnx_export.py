"""A network as an ONNX file, with its id maps in the file's metadata."""

import json
import logging
import warnings
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from longplay.datasets.files.output import PathLike, replacing
from longplay.errors import LongplayError, logger, need_extra
from longplay.learning.network import Network
from longplay.learning.tokens import OWN_CHOICE, Chunk
from longplay.model.fitted import FittedModel
from longplay.model.predictor import Predictor
from longplay.model.recommender import Recommender
from longplay.policies.auto.blend import Blend
from longplay.policies.auto.token_step import BlendStep
from longplay.ratings.agents.agent import Agent
from longplay.ratings.state.features import NAMES

_KNOTS = 2000


class _Step(nn.Module):
    """One token for one user: the scores after it, and what to carry to the next."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def empty(self) -> list[Tensor]:
        return self.network.trunk.empty(1)

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        size = 5 if self.network.trunk.context else 4
        kind = inputs[0] * (inputs[0] != OWN_CHOICE)
        chunk = Chunk(*(part[None] for part in (kind, *inputs[1:size])))
        states, after = self.network.trunk(chunk, list(inputs[size:]))
        return self.network.item_scores(states), *(part.clone() for part in after)


class _Rating(nn.Module):
    def __init__(self, agent: Agent) -> None:
        super().__init__()
        self.agent = agent

    def forward(self, state: Tensor) -> Tensor:
        scale = self.agent.scale
        return (scale.mean + scale.spread * self.agent.act(state)).clamp(scale.low, scale.high)


class Graph(NamedTuple):
    module: nn.Module
    inputs: dict[str, Tensor]
    outputs: list[str]
    metadata: dict[str, Any]


def recommender_graph(model: Recommender) -> Graph:
    served, metadata = getattr(model.policy, "served", model.policy), _metadata(model)
    step: _Step | BlendStep
    if isinstance(served, Blend):
        levels = metadata["signal"][1] = metadata["signal"][0]
        ranker = _on_cpu(served.ranker, Network, model)
        step = BlendStep(replace(served, ranker=ranker), np.array(levels, np.float32))
    else:
        step = _Step(_on_cpu(served, Network, model))
    carry = {f"carry{index}": part for index, part in enumerate(step.empty())}
    token = {
        name: torch.zeros(1, dtype=torch.float32 if name == "signal" else torch.long)
        for name in ("kind", "item", "signal", "user")
    }
    if features := model.card.rules.context_features:
        token["context"] = torch.zeros(1, len(features), dtype=torch.long)
    outputs = ["scores", *(f"next_{name}" for name in carry)]
    return Graph(step, token | carry, outputs, metadata)


def predictor_graph(model: Predictor) -> Graph:
    module, log = _Rating(_on_cpu(model.model, Agent, model)), model.rating_log
    metadata = {"features": NAMES, "users": list(log.users.ids), "items": list(log.items.ids)}
    return Graph(module, {"state": torch.zeros(1, len(NAMES))}, ["prediction"], metadata)


def _on_cpu(network: Any, kind: type[nn.Module], model: FittedModel) -> Any:
    if not isinstance(network, kind):
        raise LongplayError(f"Only networks can be exported, and {model.card.model} is not one.")
    return deepcopy(network).cpu().eval()


def export_onnx(graph: Graph, path: PathLike) -> None:
    need_extra("onnxscript", "onnx")
    for talkative in ("onnx_ir", "torch.onnx"):
        logging.getLogger(talkative).setLevel(logging.ERROR)
    module, inputs, outputs, metadata = graph
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        module(*inputs.values())  # fills the caches that the traced run then reads
        program = torch.onnx.export(
            module.eval(),
            tuple(inputs.values()),
            input_names=list(inputs),
            output_names=outputs,
            dynamo=True,
            verbose=False,
        )
    assert program
    program.model.metadata_props.update({name: json.dumps(metadata[name]) for name in metadata})
    _save(program, Path(path).expanduser().resolve())


def _save(program: Any, path: Path) -> None:
    """An ONNX file holds at most 2 GB, so PyTorch writes large weights to a second file beside it.

    The first names the second, so both are written under their real names in a scratch folder.
    """
    with replacing(path) as scratch, TemporaryDirectory(prefix=".", dir=path.parent) as folder:
        program.save(graph := Path(folder, path.name))
        graph.replace(scratch)
        for weights in Path(folder).iterdir():
            with replacing(path.with_name(weights.name)) as beside:
                weights.replace(beside)
            logger.warning(f"The weights are in {weights.name}. Keep it beside {path.name}.")


def _metadata(model: Recommender) -> dict[str, Any]:
    rules, values = model.card.rules, np.unique(model.events.feedback)
    values = values[np.linspace(0, len(values) - 1, min(len(values), _KNOTS)).round().astype(int)]
    if rules.feedback.kind == "rating":  # where the graded reward bends
        values = np.union1d(values, rules.feedback.rating_of(np.array([3.0, 4.0, 5.0])))
    if rules.feedback.kind == "none":
        values = np.array([0.0, 1.0])
    return {
        "users": model.domain.user_ids.to_list(),
        "items": model.domain.item_ids.to_list(),
        "rules": {"episode": rules.episode, "repeats": rules.repeats},
        "facets": [feature.model_dump() for feature in rules.context_features],
        "retired": model.retired.to_list(),
        "signal": [values.tolist(), rules.feedback.reward(values).tolist()],
    }
