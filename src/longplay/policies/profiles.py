"""What the classic recommenders share: a user is the set of their items, with their feedback."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import Field
from scipy import sparse

from longplay.mdp.fit import FitOptions, HeldOut
from longplay.mdp.histories import Histories
from longplay.mdp.policy import Domain, State
from longplay.mdp.trajectories import Trajectories
from longplay.settings import Settings
from longplay.storage.model_file import Arrays, nested, section


@dataclass(frozen=True)
class Profiles:
    """For each (row, item), the number of events and the sum of their feedback."""

    counts: sparse.csr_array
    sums: sparse.csr_array

    def __getitem__(self, rows: Any) -> Profiles:
        return Profiles(self.counts[rows], self.sums[rows])

    def __add__(self, other: Profiles) -> Profiles:
        return Profiles(self.counts + other.counts, self.sums + other.sums)

    def had(self) -> sparse.csr_array:
        """1 for each item that the user had."""
        return self.counts.sign()

    def mean_feedback(self, scaled: Callable[[np.ndarray], np.ndarray]) -> sparse.csr_array:
        """An entry for each item that the user had, also where the mean is 0."""
        counts = self.counts
        # Adding two matrices drops any sum that is 0, and then the entries no longer line up.
        sums = self.sums.data if self.sums.nnz == counts.nnz else self.sums[counts.nonzero()]
        means = scaled(sums / counts.data).astype(np.float32)
        return sparse.csr_array((means, counts.indices, counts.indptr), counts.shape)


class ProfileConfig(Settings):
    search = {"liked_only": [False, True]}
    liked_only: bool = Field(False, description="Learn from, and read, only the liked events.")


class ProfilePolicy:
    """Subclasses define `learn` and `personal`. Popularity orders what they leave level."""

    Config: type[Settings] = ProfileConfig
    reads_attributes = False

    def __init__(self, config: Any, domain: Domain) -> None:
        self.config, self.domain, self.feedback = config, domain, domain.rules.feedback
        self.learned: dict[str, Any] = {}

    def learn(self, profiles: Profiles, seed: int) -> None:
        """Put arrays, dense or sparse, in `self.learned`."""
        raise NotImplementedError

    def personal(self, profiles: Profiles) -> np.ndarray:
        raise NotImplementedError

    def fit(self, train: Trajectories, valid: HeldOut | None, options: FitOptions) -> None:
        profiles = ProfilePolicy.start(self, train.histories)
        counts = np.bincount(profiles.counts.indices, minlength=self.domain.n_items)
        self.learned["popularity"] = (1e-6 * counts / counts.max(initial=1)).astype(np.float32)
        if train.weight is not None:  # an item that was shown low down had fewer chances
            items, weight = train.histories.item[train.positive], train.weight[train.positive]
            weighted, plain = (np.bincount(items, w, self.domain.n_items) for w in (weight, None))
            self.learned["lift"] = ((weighted + weight.mean()) / (plain + 1)).astype(np.float32)
        self.learn(profiles, options.seed)

    def start(self, histories: Histories) -> State:
        return self.profiles_of(histories.row, histories.item, histories.feedback, len(histories))

    def observe(self, state: State, items: np.ndarray, feedback: np.ndarray) -> State:
        return state + self.profiles_of(np.arange(len(items)), items, feedback, len(items))

    def scores(self, state: State) -> np.ndarray:
        return self.completed(self.personal(state).astype(np.float32, copy=False))

    def completed(self, scores: np.ndarray) -> np.ndarray:
        """`personal` scores, in place, with what holds for all users."""
        scores += self.learned["popularity"]
        if "lift" in self.learned:
            scores *= self.learned["lift"]
        return scores

    def rated(self, profiles: Profiles) -> sparse.csr_array:
        """Each user's mean feedback for an item: in stars, or as a tamed amount."""
        rating = self.feedback.kind == "rating"
        return profiles.mean_feedback(self.feedback.stars if rating else self.feedback.tamed)

    def to_arrays(self) -> Arrays:
        arrays: Arrays = {}
        for name, value in self.learned.items():
            if sparse.issparse(value):
                parts = {"data": value.data, "indices": value.indices, "indptr": value.indptr}
                arrays |= nested(name, parts | {"shape": np.array(value.shape)})
            else:
                arrays[name] = value
        return arrays

    def load_arrays(self, arrays: Arrays) -> None:
        for name in {key.partition(".")[0] for key in arrays}:
            if parts := section(name, arrays):
                held = parts["data"], parts["indices"], parts["indptr"]
                self.learned[name] = sparse.csr_array(held, tuple(parts["shape"]))
            else:
                self.learned[name] = arrays[name]

    def profiles_of(
        self, rows: np.ndarray, items: np.ndarray, feedback: np.ndarray, size: int
    ) -> Profiles:
        rule = self.feedback
        kept = rule.liked(feedback) if self.config.liked_only else ~rule.ignored(feedback)
        places, shape = (rows[kept], items[kept]), (size, self.domain.n_items)
        terms = np.ones(kept.sum()), feedback[kept]
        return Profiles(*(sparse.csr_array((each, places), shape, np.float32) for each in terms))
