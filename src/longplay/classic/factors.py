"""Factorisation by small steps. Each function changes its factors and biases in place."""

import numpy as np

from longplay.classic.matrix import Rows
from longplay.compiled import kernel


@kernel
def dot(a: np.ndarray, b: np.ndarray) -> np.float32:
    total = np.float32(0)
    for f in range(len(a)):
        total += a[f] * b[f]
    return total


def products(p: np.ndarray, q: np.ndarray, user: np.ndarray, item: np.ndarray) -> np.ndarray:
    return _products.briefly(3 * len(user), p, q, user, item)


@kernel
def _products(p: np.ndarray, q: np.ndarray, user: np.ndarray, item: np.ndarray) -> np.ndarray:
    out = np.empty(len(user))
    for n in range(len(user)):
        out[n] = np.dot(p[user[n]], q[item[n]])
    return out


@kernel
def descend(p: np.ndarray, q: np.ndarray, error: float, rate: float, reg: float) -> None:
    """One gradient step on a user's and an item's factors."""
    step, shrink = np.float32(rate * error), np.float32(1 - rate * reg)
    for f in range(len(p)):
        p[f], q[f] = shrink * p[f] + step * q[f], shrink * q[f] + step * p[f]


@kernel
def svd_epoch(
    users: Rows,
    p: np.ndarray,
    q: np.ndarray,
    user_bias: np.ndarray,
    item_bias: np.ndarray,
    rate: float,
    reg: float,
) -> None:
    """Funk's SVD by stochastic gradient descent, on ratings less their mean."""
    for user in range(len(p)):
        own = p[user]
        for entry in range(users.offsets[user], users.offsets[user + 1]):
            item = users.column[entry]
            error = users.value[entry] - user_bias[user] - item_bias[item] - dot(own, q[item])
            user_bias[user] += rate * (error - reg * user_bias[user])
            item_bias[item] += rate * (error - reg * item_bias[item])
            descend(own, q[item], error, rate, reg)


@kernel
def implicit_sum(users: Rows, y: np.ndarray, user: int) -> np.ndarray:
    """The sum of `y` over a user's items, over the root of their number."""
    total = np.zeros(y.shape[1], np.float32)
    items = users.column[users.offsets[user] : users.offsets[user + 1]]
    for item in items:
        for f in range(len(total)):
            total[f] += y[item, f]
    return total / np.float32(np.sqrt(max(len(items), 1)))


@kernel
def svdpp_epoch(
    users: Rows,
    p: np.ndarray,
    q: np.ndarray,
    y: np.ndarray,
    user_bias: np.ndarray,
    item_bias: np.ndarray,
    rate: float,
    reg: float,
) -> None:
    """SVD++ (Koren, 2008).

    Each rating moves all of its user's `y` alike. So their sum is followed directly, and they are
    moved once per user: the same result, in time linear in the user's ratings, not quadratic.
    """
    shrink = np.float32(1 - rate * reg)
    for user in range(len(p)):
        begin, end = users.offsets[user], users.offsets[user + 1]
        own = p[user]
        implied = implicit_sum(users, y, user)
        moved = np.zeros(y.shape[1], np.float32)
        for entry in range(begin, end):
            item = users.column[entry]
            factors = q[item]
            error = users.value[entry] - user_bias[user] - item_bias[item]
            error -= dot(factors, own) + dot(factors, implied)
            user_bias[user] += rate * (error - reg * user_bias[user])
            item_bias[item] += rate * (error - reg * item_bias[item])
            step = np.float32(rate * error)
            for f in range(len(own)):
                pull = step * factors[f]
                factors[f] = shrink * factors[f] + step * (own[f] + implied[f])
                own[f], implied[f] = shrink * own[f] + pull, shrink * implied[f] + pull
                moved[f] = shrink * moved[f] + pull
        kept, share = shrink ** (end - begin), 1 / np.sqrt(max(end - begin, 1))
        for item in users.column[begin:end]:
            for f in range(len(own)):
                y[item, f] = kept * y[item, f] + share * moved[f]


@kernel
def nmf_epoch(
    users: Rows, p: np.ndarray, q: np.ndarray, item_counts: np.ndarray, reg: float
) -> None:
    """Non-negative factors by multiplicative updates (Luo et al., 2014)."""
    item_seen, item_guessed = np.zeros_like(q), np.zeros_like(q)
    for user in range(len(p)):
        begin, end = users.offsets[user], users.offsets[user + 1]
        own, seen, guessed = p[user], np.zeros_like(p[user]), np.zeros_like(p[user])
        for entry in range(begin, end):
            item, rating = users.column[entry], users.value[entry]
            estimate = dot(own, q[item])
            for f in range(len(own)):
                seen[f] += q[item, f] * rating
                guessed[f] += q[item, f] * estimate
                item_seen[item, f] += own[f] * rating
                item_guessed[item, f] += own[f] * estimate
        _rescale(own, seen, guessed, (end - begin) * reg)
    for item in range(len(q)):
        _rescale(q[item], item_seen[item], item_guessed[item], item_counts[item] * reg)


@kernel
def _rescale(factors: np.ndarray, seen: np.ndarray, guessed: np.ndarray, penalty: float) -> None:
    for f in range(len(factors)):
        if factors[f] != 0:
            factors[f] *= seen[f] / (guessed[f] + penalty * factors[f])
