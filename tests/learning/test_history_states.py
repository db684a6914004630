import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import longplay
from longplay.learning.history_states import cut_into_chunks


@given(st.lists(st.tuples(st.integers(0, 50), st.integers(0, 300)), max_size=20))
def test_chunks_cover_each_row_once_and_in_order(spans):
    begin, lengths = np.array(spans, int).reshape(-1, 2).T
    read = [[] for _ in spans]
    for rows, positions in cut_into_chunks(begin, begin + lengths, 64):
        assert len(positions) <= 64
        for row, own in zip(rows, positions.T, strict=True):
            read[row] += own.tolist()
    assert read == [list(range(first, first + length)) for first, length in spans]


@pytest.mark.parametrize("encoder", ["session", "window", "drr", "attention", "gru"])
def test_skimming_gives_the_state_that_reading_every_token_gives(encoder):
    log = longplay.simulate("moody", events=20_000)
    model = longplay.train(log, "bc", settings={"encoder": encoder, "steps": 5, "memory": 12})
    network, histories = model.policy, model.stored(model.events.users.ids[:6])
    assert histories.starts.sum() > 12
    tokens, found = network._tokens(histories), network.start(histories).states
    for row in range(len(histories)):
        whole = tokens.chunk(torch.arange(*tokens.offsets[row : row + 2])[:, None])
        with torch.no_grad():
            states, _ = network.trunk(whole, network.trunk.empty(1))
        torch.testing.assert_close(
            found[row : row + 1].parts, states[-1:].parts, atol=1e-4, rtol=1e-4
        )
