"""RePlay's SASRec and BERT4Rec. Runs in its own environment."""

import json
import sys
import time
from pathlib import Path

import numpy as np
import torch
from replay.data import FeatureHint, FeatureSource, FeatureType
from replay.data.nn import TensorFeatureInfo, TensorFeatureSource, TensorSchema
from replay.models.nn.sequential import Bert4Rec, SasRec

LENGTH, BATCH = 50, 32


def padded(rows, length, pad):
    out = np.full((len(rows), length), pad)
    for place, row in zip(out, rows, strict=True):
        place[length - len(row[-length:]) :] = row[-length:]
    return torch.from_numpy(out)


def sequence_model(job, data):
    """Its own model, loss and optimiser, on windows that cover every event, in a bare loop."""
    n = job["n_items"]
    feature = TensorFeatureInfo(
        "item",
        FeatureType.CATEGORICAL,
        is_seq=True,
        feature_hint=FeatureHint.ITEM_ID,
        feature_sources=[TensorFeatureSource(FeatureSource.INTERACTIONS, "item")],
        cardinality=n,
        padding_value=n if job["model"] == "sasrec" else 0,
        embedding_dim=64,
    )
    causal, pad = job["model"] == "sasrec", feature.padding_value
    torch.manual_seed(0)
    model = (SasRec if causal else Bert4Rec)(
        TensorSchema(feature), head_count=2, hidden_size=64, max_seq_len=LENGTH
    )
    optimiser = model.configure_optimizers()
    users = np.split(data["item"], data["offsets"][1:-1])
    pieces = [
        row[max(end - LENGTH - 1, 0) : end] for row in users for end in range(len(row), 1, -LENGTH)
    ]
    windows = padded(pieces, LENGTH + 1, -1)
    queries = padded(np.split(data["seen"], data["seen_offsets"][1:-1]), LENGTH, -1)

    def batch(rows):
        there, items = rows >= 0, rows.where(rows >= 0, pad)
        if causal:
            return {
                "feature_tensor": {"item": items[:, :-1]},
                "padding_mask": there[:, :-1],
                "positive_labels": items[:, 1:].clone(),
                "target_padding_mask": there[:, 1:] & there[:, :-1],
            }
        shown = torch.rand(len(rows), LENGTH) > 0.2
        items, there = items[:, 1:], there[:, 1:]
        return {
            "inputs": {"item": items},
            "pad_mask": there,
            "token_mask": shown | ~there,
            "positive_labels": items.clone(),
        }

    def predict(rows):
        if causal:
            return model._model.predict({"item": rows.where(rows >= 0, pad)}, rows >= 0)
        rows = torch.nn.functional.pad(rows[:, 1:], (0, 1))
        shown = (rows >= 0) & (torch.arange(LENGTH) < LENGTH - 1)
        return model._model.predict({"item": rows.clamp(min=0)}, rows >= 0, shown)

    seconds, events, checkpoints, arrays = 0.0, 0, [], {}
    for until in job["checkpoints"]:
        model.train()
        began = time.perf_counter() - seconds
        while (seconds := time.perf_counter() - began) < until:
            optimiser.zero_grad()
            rows = windows[torch.randint(len(windows), (BATCH,))]
            model._compute_loss(batch(rows)).backward()
            events += int((rows[:, 1:] >= 0).sum())
            optimiser.step()
        model.eval()
        with torch.no_grad():
            arrays[f"scores{len(arrays)}"] = predict(queries)[:, :n].numpy()
        checkpoints.append({"seconds": seconds, "transitions": events})
    return {"checkpoints": checkpoints}, arrays


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    job = json.loads((folder / "job.json").read_text())
    result, arrays = sequence_model(job, dict(np.load(folder / "input.npz")))
    np.savez(folder / "output.npz", **arrays)
    (folder / "result.json").write_text(json.dumps(result))
