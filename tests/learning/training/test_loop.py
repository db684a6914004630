import signal
from itertools import repeat

import numpy as np
import pytest
import torch

import longplay
from longplay.learning.training.loop import Trainer, TrainingTask
from longplay.mdp.fit import FitOptions
from longplay.policies.bc import BC

SETTINGS = {"steps": 60, "batch_size": 64}


@pytest.fixture
def interrupted(chains, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(
            BC, "after_update", lambda _, step: step == 25 and signal.raise_signal(signal.SIGINT)
        )
        longplay.train(chains, "bc", settings=SETTINGS, out=tmp_path / "m")
    return tmp_path / "m"


def test_ctrl_c_keeps_the_model_and_the_same_command_resumes(chains, interrupted):
    assert not interrupted.exists()
    stopped = longplay.load(f"{interrupted}.partial").card.fit
    assert stopped.interrupted and stopped.curve[-1].step == 25
    fit = longplay.train(chains, "bc", settings=SETTINGS, out=interrupted).card.fit
    assert (fit.curve[0].step, fit.curve[-1].step, fit.interrupted) == (35, 60, False)
    assert fit.curve[0].loss < stopped.curve[0].loss
    assert [path.name for path in interrupted.parent.iterdir()] == ["m"]


def test_a_checkpoint_of_another_log_is_not_resumed(chains, interrupted):
    assert (
        longplay.train(chains[1:], "bc", settings=SETTINGS, out=interrupted).card.fit.curve[0].step
        == 10
    )


@pytest.mark.parametrize(
    ("losses", "checks", "best"),
    [
        ([7.0, 6.0, 6.1, 6.05, 5.0], 4, 1),
        ([7.0, 7.1, 6.0, 6.1, 5.0, 5.1, 5.2], 7, 4),
    ],
)
def test_validation_ends_a_run_at_its_best_weights(losses, checks, best):
    module, seen = torch.nn.Linear(1, 1), []

    def validate():
        seen.append(module.bias.item())
        return losses[len(seen) - 1]

    task = TrainingTask(module, repeat(np.ones(1, np.float32)), lambda x: (module(x).sum(), 1), 0.1)
    trainer = Trainer(task, FitOptions())
    trainer.run(1000, validate)
    trainer.finish()
    assert len(set(seen)) == checks and module.bias.item() == seen[best]
