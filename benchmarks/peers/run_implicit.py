"""The classic models as implicit, SciPy or NumPy give them. Runs in its own environment.

Each goes from a frame of text ids to a frame of every user's top 10, as longplay does.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from implicit.als import AlternatingLeastSquares
from implicit.nearest_neighbours import CosineRecommender
from scipy import sparse
from scipy.sparse.linalg import svds
from threadpoolctl import threadpool_limits


def top_10(had, scores_of):
    lists = []
    for begin in range(0, had.shape[0], 256):
        rows = slice(begin, begin + 256)
        scores = scores_of(rows)
        scores[had[rows].nonzero()] = -np.inf
        best = np.argpartition(scores, -10)[:, -10:]
        lists.append(np.take_along_axis(best, np.argsort(-np.take_along_axis(scores, best, 1)), 1))
    return np.concatenate(lists)


def by_implicit(model, had):
    model.fit(had, show_progress=False)
    return model.recommend(np.arange(had.shape[0]), had, N=10)[0]


def item_knn(had, rated):
    return by_implicit(CosineRecommender(K=100), had.astype(float))


def user_knn(had, rated):
    model = CosineRecommender(K=100)
    model.fit(had.T.tocsr().astype(float), show_progress=False)
    return top_10(had, lambda rows: (model.similarity[rows] @ had).toarray())


def implicit_als(had, rated):
    """longplay's objective times 5, which is its confidence. implicit asks for one BLAS thread."""
    with threadpool_limits(1, "blas"):
        model = AlternatingLeastSquares(32, 15.0, 6.0, iterations=10, random_state=0)
        return by_implicit(model, had)


def als(had, rated):
    def solved(had, rated, other):
        grams = had @ (other[:, :, None] * other[:, None]).reshape(-1, 256)
        grams = grams.reshape(-1, 16, 16) + 30 * np.eye(16, dtype=np.float32)
        return np.linalg.solve(grams, (rated @ other)[..., None])[..., 0]

    items = np.random.default_rng(0).normal(0, 0.1, (had.shape[1], 16)).astype(np.float32)
    items[:, 0] = 1
    for _ in range(10):
        items = solved(had.T, rated.T, solved(had, rated, items))
    users = solved(had, rated, items)
    return top_10(had, lambda rows: users[rows] @ items.T)


def svd(had, rated):
    items = svds(rated, 32, random_state=0)[2]
    return top_10(had, lambda rows: rated[rows] @ items.T @ items)


def ease(had, rated):
    gram = (had.T @ had).toarray()
    gram[np.diag_indices(len(gram))] += 200
    weights = np.linalg.inv(gram)
    weights /= -weights.diagonal().copy()
    return top_10(had, lambda rows: had[rows] @ weights)


def popular(had, rated):
    counts = had.getnnz(0).astype(np.float32)
    return top_10(had, lambda rows: np.tile(counts, (had[rows].shape[0], 1)))


def lists(model, frame):
    (user, users), (item, items) = frame["user"].factorize(), frame["item"].factorize()
    rated = sparse.csr_matrix((frame["feedback"].to_numpy(np.float32), (user, item)))
    had = sparse.csr_matrix((np.ones(len(user), np.float32), (user, item)))
    rated.data /= had.data
    had.data[:] = 1
    return pd.DataFrame({"user": users.repeat(10), "item": items[model(had, rated).ravel()]})


def main(folder):
    job = json.loads((folder / "job.json").read_text())
    frame, seconds, arrays = pd.DataFrame(dict(np.load(folder / "input.npz"))), {}, {}
    for name in job["models"]:
        times = []
        while len(times) < 5 and sum(times) < 3:
            began = time.perf_counter()
            found = lists(globals()[name.replace("-", "_")], frame)
            times.append(time.perf_counter() - began)
        seconds[name], arrays[name] = min(times), found.to_numpy(str)
    np.savez(folder / "output.npz", **arrays)
    (folder / "result.json").write_text(json.dumps(seconds))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
