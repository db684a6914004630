"""BERT4Rec."""

from dataclasses import replace

import torch
from pydantic import Field
from torch import Tensor, nn

from longplay.learning.encoders import Encoder, Inputs
from longplay.learning.encoders.attention import LAYERS, SelfAttention
from longplay.learning.encoders.recent import Carry
from longplay.learning.heads import ItemHead
from longplay.learning.layers import Dropout
from longplay.learning.supervised import Supervised, SupervisedConfig
from longplay.learning.training.batches import Batch
from longplay.learning.trunk import States
from longplay.mdp.policy import Domain


class BERT4RecConfig(SupervisedConfig):
    memory: int = Field(24, ge=1, le=500, description="Latest events in the window.")
    batch_size: int = Field(2048, ge=1, le=1 << 17, description="Events in an update.")
    chunk: int = Field(24, ge=1, le=512, description="Events between one window and the next.")
    masked: float = Field(0.3, gt=0, lt=1, description="Share of a window that is masked.")


class NoEncoder(Encoder):
    """The window is all the state there is, but for any context."""

    usual_dropout = 0.08

    def forward(self, inputs: Inputs, carry: Carry) -> tuple[Tensor, Carry]:
        return torch.zeros_like(inputs.chunk.signal[..., None]), carry


class BERT4Rec(Supervised):
    """BERT4Rec (Sun et al., 2019): two-way attention that fills in masked items."""

    Config = BERT4RecConfig
    encoder = NoEncoder

    def __init__(self, config: BERT4RecConfig, domain: Domain) -> None:
        super().__init__(config, domain)
        dim, self.dropout = config.dim, Dropout()
        self.mask = nn.Parameter(torch.randn(dim) / 4)
        self.by_signal = nn.Parameter(torch.zeros(dim))
        self.layers = nn.ModuleList(
            SelfAttention(dim, config.memory, two_way=True) for _ in range(LAYERS)
        )
        self.out = nn.Sequential(nn.LayerNorm(dim), nn.ConstantPad1d((0, config.hidden - dim), 0))
        self.head = ItemHead(self.trunk)

    def item_scores(self, states: States) -> Tensor:
        """Put a mask after the window, and encode it again."""
        masked = torch.zeros(
            len(states), 1 + self.config.memory, dtype=torch.bool, device=self.device
        )
        masked[:, 0] = True
        hidden = self.out(self._encode(states, states.recent[:, 0], masked, answered=1)[:, 0])
        return self.head(replace(states, hidden=hidden + states.hidden)).over()

    def loss(self, batch: Batch) -> Tensor:
        lanes, size = batch.lanes, self.config.memory
        states, event = batch.before[-lanes:], batch.event[-lanes:]
        # Mask the logged item, and a fixed number of earlier places at random.
        count = max(round(self.config.masked * size), 1)
        earlier = 1 + torch.rand(lanes, size, device=self.device).argsort(1)[:, :count]
        places = nn.functional.pad(earlier, (1, 0))
        masked = torch.zeros(lanes, 1 + size, dtype=torch.bool, device=self.device).scatter_(
            1, places, True
        )
        encoded = self._encode(states, batch.action[-lanes:], masked)
        hidden = self.out(encoded.gather(1, places[..., None].expand(-1, -1, encoded.shape[2])))
        hidden = hidden + states.hidden[:, None]
        # A user's events are adjacent, so the one at a place is that many before the logged slate.
        above = batch["above"][-lanes:, None] * (places > 0) if "above" in batch.columns else 0
        events, columns = (event[:, None] - above - places).clamp(min=0), batch.columns
        there = nn.functional.pad(states.traits[:, 0], (1, 0), value=1).gather(1, places)
        real = (event < len(columns["action"]) - 1)[:, None]
        weight = (there * (real & columns["target"][events] & columns["learned"][events])).flatten()
        weight = weight * columns["debias"][events].flatten() if "debias" in columns else weight
        visible = states.traits * ~masked[:, None, 1:]  # or the repeat term would give the answer
        recent, traits = (part.repeat_interleave(1 + count, 0) for part in (states.recent, visible))
        query = self.head(States(hidden.flatten(0, 1).float(), recent, traits))
        items = columns["action"][events].flatten().long()
        losses = batch.candidates.gap(query.over(batch.candidates), query.at(items), items)
        return (losses * weight).sum() / weight.sum().clamp(min=1)

    def _encode(
        self, states: States, newest: Tensor, masked: Tensor, answered: int | None = None
    ) -> Tensor:
        """(N, `answered` or all, dim): the window, newest first, after a place for `newest`."""
        there, _, signal = nn.functional.pad(states.traits, (1, 0), value=1).unbind(1)
        items = self.trunk.items(torch.cat([newest[:, None], states.recent], 1))
        x = self.dropout(8 * items) + signal[..., None] * self.by_signal
        x = torch.where(masked[..., None], self.mask, x)
        place = torch.arange(x.shape[1], device=self.device)
        distance = place - place[:, None] + self.config.memory
        unseen = (there[:, None, None] - 1) * 1e9
        for layer in self.layers:
            x, _ = layer(
                x, x[:, :0], distance, unseen, answered if layer is self.layers[-1] else None
            )
        return x
