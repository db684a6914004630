"""Learn which items are of a kind, and what more of one kind does to a user."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from longplay.twin.fitting.posterior import Posterior
from longplay.twin.traces import DECAYS

_KINDS, _RAMPS = 24, 6
_SHARPNESS = 6.0  # how quickly an item's part in a kind falls with the cosine to its centre
_BEND = 1.0  # the prior's spread for the log of a ramp's rise, against that of the one before


class Satiation(nn.Module):
    """Two rising curves of sameness: one lowers the first outcome, and one hastens leaving."""

    def __init__(self, outcomes: int, exposure: float) -> None:
        """`exposure` is that of a whole slate, each of whose items adds to the logit of leaving."""
        super().__init__()
        self.size = Posterior(torch.full((2,), 0.2), 1.0, pooled=False)
        # Convex at first: a little sameness often goes with liking, and would hide a cliff beyond it.
        self.shape = nn.Parameter(torch.linspace(-3, 1, _RAMPS).clamp(max=0)[:, None].repeat(1, 2))
        self.log_memory = nn.Parameter(torch.zeros(len(DECAYS) - 2, 2))
        self.columns = torch.eye(outcomes + 1)[[0, -1]] / torch.tensor([[1.0], [exposure]])
        self.centres: Tensor | None = None
        self.kind = torch.zeros(0)

    def rises(self) -> Tensor:
        """As `Simulator.satiation`."""
        return 2 * self.size() * self.shape.softmax(0) @ self.columns

    @property
    def memory(self) -> Tensor:
        """Neither the last step alone nor the whole episode counts as the latest."""
        return F.pad(self.log_memory.flatten().softmax(0).view(-1, 2), (0, 0, 1, 1))

    def penalty(self) -> Tensor:
        """The priors on the curves' shapes, and on the memory.

        A logging policy seldom shows as much of one kind as a policy that knows the user's taste
        would. Past what it did show, each curve goes on as it was going, instead of flattening.
        """
        bends = (self.shape.diff(dim=0) / _BEND).square().sum() / 2
        return bends - self.memory[1:-1].log().sum()

    @torch.no_grad()
    def sort_items(self, loading: Tensor, shares: Tensor) -> None:
        """A round of spherical k-means. Items are of a kind if the same users like them.

        Endings are few: if they could move each item's kind, any log would seem to show boredom.
        """
        tastes = F.normalize(loading.flatten(1) - shares @ loading.flatten(1))
        if self.centres is None:
            self.centres = tastes[torch.randint(len(tastes), (_KINDS,))]
        nearest = (tastes @ self.centres.T).argmax(1)
        self.centres = F.normalize((1e-6 * self.centres).index_add(0, nearest, tastes))
        self.kind = F.normalize((_SHARPNESS * tastes @ self.centres.T).exp())
        self.kind[0] = 0  # the rare items that share this slot are of no one kind
