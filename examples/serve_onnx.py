"""Serve an exported model with onnxruntime alone.

longplay export model.longplay --out model.onnx
python serve_onnx.py model.onnx 1:5 50:4.5
"""

import json
import sys

import numpy as np
import onnxruntime

EVENT, NEW_EPISODE, NEW_USER, OWN_CHOICE = 0, 1, 2, 3


class Recommender:
    """The graph takes one token at a time, and gives the scores after it and what to carry on."""

    def __init__(self, path):
        self.session = onnxruntime.InferenceSession(path)
        metadata = self.session.get_modelmeta().custom_metadata_map
        keys = ("items", "users", "signal", "rules", "facets", "retired")
        self.items, users, self.signal, self.rules, self.facets, self.retired = (
            json.loads(metadata[key]) for key in keys
        )
        self.item_index = {item: index for index, item in enumerate(self.items)}
        self.user_index = {user: index + 1 for index, user in enumerate(users)}  # 0: unknown

    def recommend(self, episodes, user=None, k=10, context=None):
        """`episodes` are lists of (item, feedback), oldest first. The last is still going on.

        In a log of recommendations, what the user chose for themselves is (item, feedback, True).
        `context` has the request's values and the user's attributes, by name.
        """
        codes = [
            code(facet, (context or {}).get(facet["column"].partition(":")[2]))
            for facet in self.facets
        ]
        tokens, barred = [], []
        for episode in episodes or [[]]:
            known = [
                (OWN_CHOICE if any(own) else EVENT, self.item_index[item], feedback)
                for item, feedback, *own in episode
                if item in self.item_index
            ]
            tokens.append((NEW_EPISODE if tokens else NEW_USER, 0, 0.0))
            tokens += [(kind, item, np.interp(value, *self.signal)) for kind, item, value in known]
            earlier = barred if self.rules["repeats"] == "never" else []
            barred = earlier + [item for _, item, _ in known if self.rules["repeats"] != "allowed"]
        carried = [each for each in self.session.get_inputs() if each.name.startswith("carry")]
        carry = [
            np.zeros(each.shape, np.int64 if "int" in each.type else np.float32) for each in carried
        ]
        for kind, item, signal in tokens:
            feed = {
                "kind": np.array([kind]),
                "item": np.array([item]),
                "signal": np.array([signal], np.float32),
                "user": np.array([self.user_index.get(user, 0)]),
            }
            feed |= {"context": np.array([codes])} if codes else {}
            scores, *carry = self.session.run(
                None, feed | {each.name: part for each, part in zip(carried, carry, strict=True)}
            )
        barred += [self.item_index[item] for item in self.retired]
        order = np.argsort(-scores[0])
        return [self.items[index] for index in order[~np.isin(order, barred)][:k]]


def code(facet, value):
    """A value's number: that of its bin or of its category, from 1. An unknown one is 0."""
    if value is not None and facet["edges"] is not None:
        return int(np.searchsorted(facet["edges"], float(value))) + 1
    text = str(value).strip().lower()
    return facet["values"].index(text) + 1 if text in facet["values"] else 0


if __name__ == "__main__":
    events = [argument.rpartition(":") for argument in sys.argv[2:]]
    print(
        Recommender(sys.argv[1]).recommend(
            [[(item, float(feedback)) for item, _, feedback in events]]
        )
    )
