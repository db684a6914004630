import signal

import pytest

import longplay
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
    stopped = longplay.load(interrupted).card.fit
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
