"""What exploration costs, beside a uniform draw: python -m benchmarks.exploration 1000 1010.

A model is trained on the first half of a world's log, and served with exploration. The next model
is trained on all of it. Regret is the expected feedback that a session loses to exploration. Each
kind of draw gets the share that gives the same effective sample size for judging the next model.

Seeds below 100 are for development. Those from 1000 are for reporting, and should be run once.
"""

import argparse
import logging
from dataclasses import dataclass, field

import numpy as np

import longplay
from benchmarks.random_worlds import Metered
from longplay.evaluation.online import OnlineTest
from longplay.evaluation.world_scores import ids_in, world_items
from longplay.selection.exploration import Exploration
from longplay.selection.selector import Selector
from longplay.worlds.generated.config import draw_config
from longplay.worlds.protocol import slate_size

UNIFORM = Exploration(0.2, places=1000, decay=0)
SHARES = np.geomspace(1e-3, 1, 300)
HEADER = "| seed | items | slate | decay | share | uniform's regret | regret |\n" + "|---" * 7 + "|"


@dataclass(frozen=True)
class Both:
    """The states of the served model and of the next one."""

    served: object
    next: object

    def __getitem__(self, rows):
        return Both(self.served[rows], self.next[rows])


@dataclass
class Shadowed:
    """The served policy, with the next one scoring the same states beside it."""

    served: object
    next: object

    def start(self, histories):
        return Both(self.served.start(histories), self.next.start(histories))

    def observe(self, state, items, feedback):
        return Both(
            self.served.observe(state.served, items, feedback),
            self.next.observe(state.next, items, feedback),
        )

    def scores(self, state):
        """Items are numbered by first appearance, so the next model's new ones come last."""
        scores = self.served.scores(state.served)
        return np.stack([scores, self.next.scores(state.next)[:, : scores.shape[1]]])


@dataclass(frozen=True)
class Exploring(Selector):
    """Explores in a world, and notes how it could come to make each pick of the next model."""

    noted: list = field(default_factory=list)

    def top(self, scores, choices, k, keys):
        if scores.ndim == 2:
            return super().top(scores, choices, k, keys)
        greedy, wanted = (self.top(each, choices, k, keys) for each in scores)
        chances = np.take_along_axis(self.draws(scores[0], choices, greedy).chances, wanted, 1)
        self.noted.append(np.stack([greedy == wanted, chances])[:, wanted >= 0])
        return self.lists(scores[0], choices, k, keys).items


def measure(seed, served, next_model, events, episodes, decays):
    """For each decay, a row of the table, and its regret beside uniform's."""
    world = Metered(draw_config(seed))
    log, test = longplay.simulate(world, events=events), OnlineTest(world, episodes)
    older = longplay.train(log.head(events // 2), served)
    newer = longplay.train(log, next_model)
    assert newer.domain.item_ids.head(older.domain.n_items).equals(older.domain.item_ids)
    policy, plain = Shadowed(older.policy, newer.policy), older.selector()
    stored = older.stored(ids_in(world, "user")).with_open(False)
    seen, items = older.as_seen(stored), world_items(older.domain.item_ids, world)

    def play(exploration):
        """The mean return, and the effective size for each logged pick as a function of the share."""
        selector = Exploring(plain.n_items, plain.repeats, plain.rules, exploration=exploration)
        returns = world.returns(test.score, policy, selector, seen, stored, items)
        same, chances = np.hstack(selector.noted)
        return returns.mean(), lambda share: 1 / np.mean(1 / ((1 - share) * same + share * chances))

    best, (earned, effective) = play(Exploration())[0], play(UNIFORM)
    size, regret = effective(UNIFORM.share), (best - earned) / best
    for decay in decays:
        trial = play(UNIFORM._replace(decay=decay))[1]
        share = next((share for share in SHARES if trial(share) >= size), 1)
        earned, effective = play(UNIFORM._replace(share=share, decay=decay))
        # The states, and so the size, move a little with the share. Both figures grow as it does.
        own = (best - earned) / best * size / effective(share)
        cells = [seed, world.n_items, slate_size(world), decay, f"{share:.3f}"]
        cells += [f"{regret:.1%}", f"{own:.1%}"]
        yield "| " + " | ".join(map(str, cells)) + " |", (own, regret)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int, help="The first seed.")
    parser.add_argument("end", type=int, help="The seed after the last.")
    parser.add_argument("--served", default="auto")
    parser.add_argument("--next", default="auto")
    parser.add_argument("--events", type=int, default=60_000)
    parser.add_argument("--episodes", type=int, default=500)
    parser.add_argument("--decays", type=float, nargs="+", default=[Exploration().decay])
    options = parser.parse_args()
    logging.getLogger("longplay").setLevel(logging.ERROR)
    print(HEADER)
    worlds = []
    for seed in range(options.first, options.end):
        sizes = options.events, options.episodes, options.decays
        rows, found = zip(*measure(seed, options.served, options.next, *sizes), strict=True)
        print(*rows, sep="\n", flush=True)
        worlds.append(found)
    for decay, regrets in zip(options.decays, np.transpose(worlds, (1, 2, 0)), strict=True):
        sums = regrets[:, np.random.default_rng(0).integers(len(worlds), size=(2000, len(worlds)))]
        low, high = np.quantile(np.divide(*sums.sum(2)), [0.025, 0.975])
        print(
            f"\nDecay {decay}: {np.divide(*regrets.sum(1)):.2f} of uniform's mean regret "
            f"({low:.2f} to {high:.2f}, resampling the worlds). The target is 0.5."
        )


if __name__ == "__main__":
    main()
