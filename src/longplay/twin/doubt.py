"""Simulators that the log cannot tell from the fitted one."""

from dataclasses import replace

import torch
from torch import Tensor

from longplay.twin.fit import FittedSimulator
from longplay.twin.simulator import Simulator

_BATCHES = 4  # of the log, on which the draws are held to its rates


@torch.no_grad()
def posterior_draws(fitted: FittedSimulator, count: int) -> list[Simulator]:
    """Each has the fitted simulator's mean outcomes and rate of leaving, under the logged picks.

    The posterior treats the weights as independent, so a plain draw misses those rates by far more
    than the log allows. In truth the intercepts would make up for the other weights.
    """
    usual, usual_leaving = _rates(fitted.inference.simulator, fitted)

    def drawn() -> Simulator:
        draw = fitted.posterior.train().simulator()
        for _ in range(2):  # the logit of a mean moves a little less than its intercept
            outcomes, leaving = _rates(draw, fitted)
            draw = replace(
                draw,
                bias=draw.bias + usual - outcomes,
                leaving_bias=draw.leaving_bias + usual_leaving - leaving,
            )
        return draw

    return [drawn() for _ in range(count)]


def _rates(simulator: Simulator, fitted: FittedSimulator) -> tuple[Tensor, Tensor]:
    """The logits of each outcome's mean, and of the mean chance of leaving."""
    outcomes, hazards = [], []
    for batch in fitted.posterior.sample.batches[:_BATCHES]:
        slates, starts = batch.steps.slates, batch.steps.starts
        traces, hidden = simulator.along(slates, starts), fitted.hidden[batch.visits][batch.episode]
        means = simulator.means(traces, hidden, slates.slot, torch.ones_like(slates.exposure))
        outcomes.append(means[slates.exposure > 0])
        hazards.append(simulator.leaving_logits(traces).sigmoid()[~starts])
    return torch.cat(outcomes).mean(0).logit(1e-6), torch.cat(hazards).mean().logit(1e-6)
