"""Score a policy on held-out events."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from pydantic import BaseModel

from longplay.mdp.fitting import HeldOut
from longplay.mdp.histories import Histories
from longplay.mdp.policy import Domain, Policy, batches, history_batches, runs, scores_along
from longplay.mdp.rollout import roll_out
from longplay.mdp.selector import Selector
from longplay.metrics.interactive import correlations, interactive_hits, pair_keys
from longplay.metrics.intervals import Draws, Resampler
from longplay.metrics.names import INTERACTIVE, RANKING
from longplay.metrics.ranking import ranking_metric

# Past these sizes a seeded sample of users is scored, and the summary says so.
_MAX_QUERIES, _MAX_CELLS = 200_000, 4_000_000_000
_MAX_REPLAYED_EVENTS = 2_000_000  # the histories read again to start the I-HitRate episodes
_FEW_USERS = 10


class HeldOutSummary(BaseModel):
    """What the offline metrics were measured on."""

    events: int
    users: int
    episodes: int
    cold_user_share: float
    unknown_target_share: float
    barred_target_share: float
    constant_reward_episodes: int
    notes: list[str]


class OfflineTest:
    """Held-out events, prepared once for all the policies that will be scored on them."""

    def __init__(self, held: HeldOut, domain: Domain, seed: int = 0) -> None:
        self.domain, self.seed = domain, seed
        self.notes: list[str] = []
        self.trajectories = held.trajectories
        self.histories = histories = held.trajectories.histories
        self.events = events = self._sample_of_users(held.events)
        self.first, self.lengths = runs(histories, events)
        self.episode = np.repeat(np.arange(len(self.first)), self.lengths)
        self.item = histories.item[events]
        self.known = self.item < domain.n_items
        self.positive = held.trajectories.positive[events]
        self.liked = held.trajectories.liked[events]
        self.reward = domain.rules.feedback.reward(histories.feedback[events])
        self.unit = histories.row[events]
        if len(np.unique(self.unit)) < _FEW_USERS:
            self.unit = self.episode
            self.notes.append("With so few users, intervals come from resampling episodes.")
        self.episode_unit = self.unit[np.cumsum(self.lengths) - 1]
        self.resampler = Resampler(self.unit, seed)
        self.replayed = self._sample_of_episodes()

    def summary(self) -> HeldOutSummary:
        rows = self.histories.row[self.events]
        selector = Selector(self.domain.n_items, self.domain.rules.repeats)
        targets = self.events[self.positive & self.known]
        barred = 0
        for batch in batches(len(targets), self.domain.n_items):
            mask = selector.barred_before(self.histories, targets[batch])
            barred += int(mask[np.arange(len(mask)), self.histories.item[targets[batch]]].sum())
        r = correlations(self.episode, self.reward, self.reward, len(self.first))
        queries = max(self.positive.sum(), 1)
        return HeldOutSummary(
            events=len(self.events),
            users=len(np.unique(rows)),
            episodes=len(self.first),
            cold_user_share=(self.histories.user[rows] < 0).mean(),
            unknown_target_share=(self.positive & ~self.known).sum() / queries,
            barred_target_share=barred / queries,
            constant_reward_episodes=np.isnan(r).sum(),
            notes=self.notes,
        )

    def score(
        self, policy: Policy, names: Sequence[str], starts: np.ndarray | None = None
    ) -> dict[str, Draws]:
        """The offline metrics among `names`. `starts` are the policy's own episodes, if other."""
        seen = self.histories if starts is None else replace(self.histories, starts=starts)
        selector = Selector.of(
            policy, self.domain.n_items, self.domain.rules.repeats, None, self.seed
        )
        ranked = {name: name.split("@") for name in names if name.split("@")[0] in RANKING}
        interactive = [name for name in names if name in INTERACTIVE]
        if not ranked and not interactive:
            return {}
        k = max((int(k) for _, k in ranked.values()), default=1)
        lists, scaled = self._lists(policy, selector, seen, k, "preference_correlation" in names)
        query = self.positive
        metrics = {
            name: ranking_metric(
                family,
                lists[query, : int(k)],
                np.where(self.known, self.item, -2)[query],
                self.liked[query],
                self.unit[query],
                self.resampler,
                self.domain.n_items,
            )
            for name, (family, k) in ranked.items()
        }
        looped = None
        for name in interactive:
            if name == "preference_correlation":
                metrics[name] = self._preference_correlation(scaled)
            elif name == "i_hit_rate_static":
                made = lists[:, 0] >= 0
                metrics[name] = self._hit_rate(name, pair_keys(self.episode[made], lists[made, 0]))
            else:
                looped = self._closed_loop(policy, selector, seen) if looped is None else looped
                metrics[name] = self._hit_rate(name, looped)
        return metrics

    def _lists(
        self, policy: Policy, selector: Selector, seen: Histories, k: int, with_scaled: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """The top k before each event, and the logged item's score between the least and most."""
        n_items = self.domain.n_items
        lists = np.full((len(self.events), min(k, n_items)), -1, np.int32)
        scaled = np.full(len(self.events), np.nan)
        for events, scores in scores_along(policy, seen, self.events, n_items):
            index = np.searchsorted(self.events, events)
            barred = selector.barred_before(self.histories, events)
            lists[index] = selector.top(scores, barred, k, events)
            if with_scaled:
                low, high = scores.min(1), scores.max(1)
                logged = scores[np.arange(len(index)), self.item[index] * self.known[index]]
                spread = np.where((high > low) & self.known[index], high - low, np.nan)
                scaled[index] = (logged - low) / spread
        return lists, scaled

    def _closed_loop(self, policy: Policy, selector: Selector, seen: Histories) -> np.ndarray:
        """`pair_keys` of what the policy picks in each episode, if every pick gets top feedback."""
        n_items, top = self.domain.n_items, self.domain.rules.feedback.top
        picks = [np.empty(0, np.int64)]

        def respond(
            episodes: np.ndarray, step: int, items: np.ndarray
        ) -> tuple[np.ndarray, np.ndarray]:
            picks.append(pair_keys(episodes, items))
            return np.full(len(items), top), self.lengths[episodes] > step + 1

        # Episodes of a like length share a batch, so that few batches run for long.
        episodes = np.flatnonzero(self.replayed)
        episodes = episodes[np.argsort(self.lengths[episodes], kind="stable")]
        for batch in history_batches(seen, self.first[episodes], n_items):
            first = self.first[episodes[batch]]
            state = policy.start(seen.before(first).known(n_items))
            barred = selector.barred_before(self.histories, first)
            roll_out(policy, selector, state, barred, episodes[batch], respond)
        return np.unique(np.concatenate(picks))

    def _hit_rate(self, name: str, picks: np.ndarray) -> Draws:
        disliked = name == "i_hit_rate_disliked"
        if name == "i_hit_rate_history":
            liked, group = self.trajectories.liked, self.histories.row[self.first]
            wanted = pair_keys(self.histories.row[liked], self.histories.item[liked])
        else:
            marked, group = self.liked != disliked, np.arange(len(self.first))
            wanted = pair_keys(self.episode[marked], self.item[marked])
        hits, total = interactive_hits(picks, wanted, group)
        played = self.replayed | (name == "i_hit_rate_static")
        reason = f"No held-out event is {'disliked' if disliked else 'liked'}."
        return self.resampler.ratio(self.episode_unit, hits, total * played, (0, 1), reason)

    def _preference_correlation(self, scaled: np.ndarray) -> Draws:
        scored = np.isfinite(scaled)
        episode, size = self.episode[scored], len(self.first)
        r = correlations(episode, self.reward[scored], scaled[scored], size)
        weight = np.bincount(episode, minlength=size) * np.isfinite(r)
        reason = "In no held-out episode do both the rewards and the scores vary."
        return self.resampler.ratio(
            self.episode_unit, np.nan_to_num(r) * weight, weight, (-1, 1), reason
        )

    def _sample_of_users(self, events: np.ndarray) -> np.ndarray:
        most = min(_MAX_QUERIES, max(_MAX_CELLS // self.domain.n_items, 2000))
        sample = HeldOut(self.trajectories, events).sample(most, self.seed).events
        if len(sample) < len(events):
            self.notes.append(
                f"A seeded sample of users is scored: {len(sample):,} of {len(events):,} events."
            )
        return sample

    def _sample_of_episodes(self) -> np.ndarray:
        cost = self.first - self.histories.offsets[self.histories.row[self.first]]
        order = np.random.default_rng(self.seed).permutation(len(cost))
        chosen = np.zeros(len(cost), bool)
        chosen[order] = np.cumsum(cost[order]) - cost[order] <= _MAX_REPLAYED_EVENTS
        if not chosen.all():
            self.notes.append(f"I-HitRate plays a seeded sample of {chosen.sum():,} episodes.")
        return chosen
