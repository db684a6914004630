import polars as pl
import torch

import longplay


def test_sacs_target_critics_follow_item_embeddings_that_have_features(chains):
    items = pl.DataFrame({"item": [f"i{n}" for n in range(40)], "kind": list("abcd") * 10})
    settings = {"steps": 10, "batch_size": 64, "target_every": 5}
    sac = longplay.train(chains, "sac", items=items, settings=settings).policy
    sac._target.follow()
    for critic in sac.target:
        torch.testing.assert_close(critic.advantage.items.all(), sac.trunk.items.all())
