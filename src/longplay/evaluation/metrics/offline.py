"""Score a policy on held-out events."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from pydantic import BaseModel

from longplay.evaluation.metrics.interactive import correlations, interactive_hits, pair_keys
from longplay.evaluation.metrics.intervals import Draws, Resampler
from longplay.evaluation.metrics.names import INTERACTIVE, LIST_TRAITS, NEW_ITEMS, RANKING
from longplay.evaluation.metrics.ranking import ndcg, places, ranking_metric, slate_ndcg
from longplay.evaluation.metrics.variety import ItemTraits
from longplay.evaluation.replay import Replay, along
from longplay.mdp.candidates import CandidateLists, Current
from longplay.mdp.fit import HeldOut
from longplay.mdp.histories import Histories, changes
from longplay.mdp.logged_scores import history_batches, runs
from longplay.mdp.policy import Domain, Policy, batches
from longplay.selection.rollout import roll_out
from longplay.selection.selector import Selector

# Past these sizes a seeded sample of users is scored, and the summary says so.
_MAX_QUERIES, _MAX_CELLS = 200_000, 400_000_000
MOST_REPLAYED = 2_000_000  # events of the histories read again to start the I-HitRate episodes
_FEW_USERS = 10


class HeldOutSummary(BaseModel):
    """What the offline metrics were measured on."""

    events: int
    users: int
    episodes: int
    cold_user_share: float
    unknown_target_share: float
    barred_target_share: float
    #: With candidates: the share of targets that are not among theirs.
    unlisted_target_share: float | None = None
    constant_reward_episodes: int
    notes: list[str]


class OfflineTest:
    """Held-out events, prepared once for all the policies that will be scored on them."""

    def __init__(
        self,
        held: HeldOut,
        domain: Domain,
        seed: int = 0,
        candidate_lists: CandidateLists | None = None,
        most_replayed: int = MOST_REPLAYED,
        replay: Replay | None = None,
        traits: ItemTraits | None = None,
    ) -> None:
        self.replay, self.traits = replay, traits
        self.domain, self.seed, self.candidate_lists = domain, seed, candidate_lists
        self.notes: list[str] = []
        self.trajectories = held.trajectories
        self.histories = histories = held.trajectories.histories
        self.events = events = self._sample_of_users(self._with_candidates(held.events))
        self.first, self.lengths = runs(histories, events)
        self.episode = np.repeat(np.arange(len(self.first)), self.lengths)
        self.item = histories.item[events]
        self.known = self.item < domain.n_items
        self.positive = held.trajectories.positive[events]
        is_new = self.known & (self.item >= domain.n_items - domain.items.n_cold)
        self.takes_new_item = self.positive & is_new
        self.liked = held.trajectories.liked[events]
        self.reward = domain.rules.feedback.reward(histories.feedback[events])
        self.unit = histories.row[events]
        if len(np.unique(self.unit)) < _FEW_USERS:
            self.unit = self.episode
            self.notes.append("With so few users, intervals come from resampling episodes.")
        self.episode_unit = self.unit[np.cumsum(self.lengths) - 1]
        self.resampler = Resampler(self.unit, seed)
        self.replayed = self._sample_of_episodes(most_replayed)

    def summary(self) -> HeldOutSummary:
        rows = self.histories.row[self.events]
        selector = Selector(
            self.domain.n_items, self.domain.rules.repeats, candidate_lists=self.candidate_lists
        )
        targets = self.events[self.positive & self.known]
        if self.replay:  # the server showed these, so its requests allowed them
            targets = targets[self.replay.decision[targets] < 0]
        barred = unlisted = 0
        for batch in batches(
            len(targets), self.candidate_lists.width if self.candidate_lists else selector.n_items
        ):
            choices = selector.choices_before(self.histories, targets[batch])
            items = self.histories.item[targets[batch]]
            listed = choices.column_of(items) >= 0
            unlisted += int((~listed).sum())
            barred += int((listed & ~choices.allow(items)).sum())
        r = correlations(self.episode, self.reward, self.reward, len(self.first))
        queries = max(self.positive.sum(), 1)
        return HeldOutSummary(
            events=len(self.events),
            users=len(np.unique(rows)),
            episodes=len(self.first),
            cold_user_share=(self.histories.user[rows] < 0).mean(),
            unknown_target_share=(self.positive & ~self.known).sum() / queries,
            barred_target_share=barred / queries,
            unlisted_target_share=unlisted / queries if self.candidate_lists else None,
            constant_reward_episodes=np.isnan(r).sum(),
            notes=self.notes,
        )

    def score(
        self,
        policy: Policy,
        selector: Selector,
        names: Sequence[str],
        starts: np.ndarray | None = None,
    ) -> dict[str, Draws]:
        """The offline metrics among `names`. `starts` are the policy's own episodes, if other."""
        seen = self.histories if starts is None else replace(self.histories, starts=starts)
        selector = replace(selector, candidate_lists=self.candidate_lists)
        if isinstance(policy, Current):  # it ran under no rule, and may list items new to the model
            selector = replace(selector, n_items=max(policy.n_items, selector.n_items), rules=())
        ranked = [name for name in names if name.partition("@")[0] in RANKING]
        interactive = [name for name in names if name in INTERACTIVE]
        new = [name for name in names if name.partition("@")[0] in NEW_ITEMS]
        metrics = {name: self._among_new(name, policy, selector, seen) for name in new}
        if not ranked and not interactive and "slate_ndcg" not in names:
            return metrics
        k = max((_depth(name) for name in ranked), default=1)
        lists, logged, scaled = self._lists(
            policy, selector, seen, k, "preference_correlation" in names
        )
        metrics |= {name: self._ranking(name, lists) for name in ranked}
        if "slate_ndcg" in names:
            metrics["slate_ndcg"] = self._within_slates(logged)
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
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The top k before each event; its item's score; and that between the least and most."""
        lists = np.full((len(self.events), min(k, selector.n_items)), -1, np.int32)
        logged, scaled = np.full((2, len(self.events)), np.nan)
        for events, scores, choices, ruled in along(
            policy, selector, seen, self.histories, self.events, self.replay
        ):
            index = np.searchsorted(self.events, events)
            keys = self.histories.first_of_slate(events)
            lists[index] = choices.at(ruled.top(scores, choices, k, keys))
            column = choices.column_of(self.item[index])
            logged[index] = np.where(column >= 0, scores[np.arange(len(index)), column], np.nan)
            if with_scaled:
                if choices.items is not None:
                    scores = np.where(choices.items >= 0, scores, scores[:, :1])
                low, high = scores.min(1), scores.max(1)
                scaled[index] = (logged[index] - low) / np.where(high > low, high - low, np.nan)
        return lists, logged, scaled

    def _ranking(self, name: str, lists: np.ndarray) -> Draws:
        query, part = self.positive, name.partition("/")[2]
        if part:
            assert self.trajectories.outcomes is not None
            query = self.trajectories.outcomes[self.events, self.domain.rules.goal.index(part)] != 0
        family, lists = name.partition("@")[0], lists[query, : _depth(name)]
        if family in LIST_TRAITS:
            if not self.traits:
                return Draws(reason="The training events were not given.")
            users = self.unit[query]
            return self.traits.metric(family, lists, self.item[query], users, self.resampler)
        return ranking_metric(
            family,
            lists,
            self.item[query],
            self.liked[query],
            self.unit[query],
            self.resampler,
            self.domain.n_items,
        )

    def _among_new(self, name: str, policy: Policy, selector: Selector, seen: Histories) -> Draws:
        asked, first = self.takes_new_item, self.domain.n_items - self.domain.items.n_cold
        events, gains = self.events[asked], np.zeros(asked.sum())
        found = selector.along(policy, seen, self.histories, events) if len(events) else ()
        for at, scores, choices in found:
            items = np.arange(scores.shape[1]) if choices.items is None else choices.items
            choices = replace(choices, barred=choices.barred | (items < first))
            keys = self.histories.first_of_slate(at)
            lists = choices.at(selector.top(scores, choices, _depth(name), keys))
            gains[np.searchsorted(events, at)] = ndcg(places(lists, self.histories.item[at]))
        reason = "No held-out event took an item that only the item table knows."
        return self.resampler.ratio(self.unit[asked], gains, 1.0, (0, 1), reason)

    def _within_slates(self, logged: np.ndarray) -> Draws:
        leads, weight = changes(self.histories.slate[self.events]), self.trajectories.weight
        gains = self.positive * (1.0 if weight is None else weight[self.events])
        values = slate_ndcg(leads.cumsum() - 1, np.nan_to_num(logged, nan=-1e300), gains)
        reason = "No held-out slate has several rows and one that was taken."
        return self.resampler.ratio(
            self.unit[leads], np.nan_to_num(values), np.isfinite(values), (0, 1), reason
        )

    def _closed_loop(self, policy: Policy, selector: Selector, seen: Histories) -> np.ndarray:
        """`pair_keys` of what the policy picks in each episode, if every pick gets top feedback."""
        n_items, top = selector.n_items, self.domain.rules.feedback.top
        picks = [np.empty(0, np.int64)]

        def respond(
            episodes: np.ndarray, step: int, items: np.ndarray
        ) -> tuple[np.ndarray, np.ndarray]:
            picks.append(pair_keys(episodes, items[:, 0]))
            return np.full(items.shape, top), self.lengths[episodes] > step + 1

        # Episodes of a like length share a batch, so that few batches run for long.
        episodes = np.flatnonzero(self.replayed)
        episodes = episodes[np.argsort(self.lengths[episodes], kind="stable")]
        for batch in history_batches(seen, self.first[episodes], selector.width(policy)):
            first = self.first[episodes[batch]]
            state = policy.start(seen.before(first).known(n_items))
            choices = selector.choices_before(self.histories, first)
            roll_out(policy, selector, state, choices, episodes[batch], respond)
        return np.unique(np.concatenate(picks))

    def _hit_rate(self, name: str, picks: np.ndarray) -> Draws:
        disliked = name == "i_hit_rate_disliked"
        if name == "i_hit_rate_history":
            group = self.histories.row[self.first]
            liked = self.trajectories.liked & np.repeat(
                np.isin(np.arange(len(self.histories)), group), self.histories.lengths
            )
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

    def _with_candidates(self, events: np.ndarray) -> np.ndarray:
        if not self.candidate_lists or self.histories.list_ids is None:
            return events
        listed = events[self.histories.list_ids[events] >= 0]
        if not len(listed):
            self.candidate_lists = None
            return events
        if len(listed) < len(events):
            self.notes.append(
                f"{len(events) - len(listed):,} events have no candidates, and are left out."
            )
        return listed

    def _sample_of_users(self, events: np.ndarray) -> np.ndarray:
        width = self.candidate_lists.width if self.candidate_lists else self.domain.n_items
        most = min(_MAX_QUERIES, max(_MAX_CELLS // width, 2000))
        sample = HeldOut(self.trajectories, events).sample(most, self.seed).events
        if len(sample) < len(events):
            self.notes.append(
                f"A seeded sample of users is scored: {len(sample):,} of {len(events):,} events."
            )
        return sample

    def _sample_of_episodes(self, most: int) -> np.ndarray:
        cost = self.first - self.histories.offsets[self.histories.row[self.first]]
        order = np.random.default_rng(self.seed).permutation(len(cost))
        chosen = np.zeros(len(cost), bool)
        chosen[order] = np.cumsum(cost[order]) - cost[order] <= most
        if not chosen.all():
            self.notes.append(f"I-HitRate plays a seeded sample of {chosen.sum():,} episodes.")
        return chosen


def _depth(name: str) -> int:
    """
    >>> _depth("ndcg@20/click")
    20
    """
    return int(name.partition("/")[0].partition("@")[2])
