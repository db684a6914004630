"""Every estimator, prepared once on a log for all the policies that will be judged by it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from longplay.evaluation.estimators.fqe_returns import FQETest
from longplay.evaluation.estimators.logged_steps import StepTest
from longplay.evaluation.estimators.per_step import Support
from longplay.evaluation.estimators.picks import Served
from longplay.evaluation.estimators.twin_returns import TwinTest
from longplay.evaluation.metrics.intervals import Draws, Resampler
from longplay.evaluation.metrics.names import PER_STEP, RETURNS, with_parts
from longplay.mdp.candidates import CandidateLists
from longplay.mdp.fit import HeldOut
from longplay.mdp.policy import Domain
from longplay.mdp.trajectories import Steps
from longplay.twin.ensemble import Twin

_NO_ENDINGS = "The log shows no episode ending, so an episode's return is not defined."
_NO_PICKS = "No held-out event was recommended, or had candidates."
_BY_SLATE = "Candidates are given slate by slate, so those of a session that never ran are unknown."


@dataclass
class Judgement:
    metrics: dict[str, Draws] = field(default_factory=dict)
    support: Support | None = None
    #: The share of the policy's picks in the twin that the log does not support.
    unsupported_in_twin: float | None = None


@dataclass
class Judge:
    """Returns are estimated from `past`, and feedback per step on `held`."""

    domain: Domain
    past: HeldOut
    held: HeldOut
    twin: Twin | None
    seed: int
    candidate_lists: CandidateLists | None = None

    @cached_property
    def why_no_returns(self) -> str | None:
        past = self.past.trajectories
        if not (past.ending & past.credited).any():
            return _NO_ENDINGS
        return _BY_SLATE if self.candidate_lists and self.candidate_lists.users is None else None

    def judge(self, served: Served, names: Sequence[str]) -> Judgement:
        found, goal = Judgement(), self.domain.rules.goal
        if PER_STEP.keys() & names:
            if self._step_test:
                found.metrics, found.support = self._step_test.score(served)
            else:
                found.metrics = dict.fromkeys(
                    with_parts([*PER_STEP], goal), Draws(reason=_NO_PICKS)
                )
        returns = [name for name in RETURNS if name in names]
        if self.why_no_returns:
            found.metrics |= dict.fromkeys(
                with_parts(returns, goal), Draws(reason=self.why_no_returns)
            )
            return found
        if "twin" in returns:
            seen = self.twin_test.starts(served.sees(self.past, 0), served.endless)
            draws, found.unsupported_in_twin = self.twin_test.score(
                served.policy, served.selector, seen
            )
            found.metrics |= dict(zip(with_parts(["twin"], goal), draws, strict=True))
        if "fqe" in returns:
            replicates = len(self.twin_test.resampler.weights)
            found.metrics["fqe"] = self._fqe_test.score(served, replicates)
        return found

    def logged_return(self, part: int | None = None) -> Draws:
        """The logger's own: all its feedback over all endings, so that no cut episode shortens it.

        With `part`, that of one part of the goal.
        """
        past, (steps, resampler) = self.past.trajectories, self._logged_steps
        values = past.histories.feedback if part is None else past.outcomes[:, part]  # type: ignore[index]
        rows, endings = past.histories.row[steps.events], past.ending[steps.events] & steps.leads
        return resampler.ratio(rows, values[steps.events], endings, if_empty=_NO_ENDINGS)

    @cached_property
    def _logged_steps(self) -> tuple[Steps, Resampler]:
        past = self.past.trajectories
        steps = past.steps(np.arange(len(past)))
        return steps, Resampler(past.histories.row[steps.events], self.seed + 1)

    @cached_property
    def twin_test(self) -> TwinTest:
        assert self.twin
        return TwinTest(self.twin, self.past, self.seed)

    @cached_property
    def _fqe_test(self) -> FQETest:
        assert self.twin
        return FQETest(self.twin, self.past, self.seed)

    @cached_property
    def _step_test(self) -> StepTest | None:
        trajectories, events = self.held.trajectories, self.held.events
        events = events[trajectories.credited[events]]
        if (list_ids := trajectories.histories.list_ids) is not None:
            events = events[list_ids[events] >= 0]
        held = HeldOut(trajectories, events)
        return StepTest(self.domain, held, self.twin, self.seed) if len(events) else None
