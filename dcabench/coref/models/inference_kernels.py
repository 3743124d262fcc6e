"""Compiled inference. Mention i's links are `offsets[i]:offsets[i + 1]`, nearest first."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dcabench.coref.data.documents import NEW
from dcabench.kernels.jit import helper, kernel, wide

Array = NDArray[Any]

BLOCK = 128  # links that are updated together, one to a vector lane
_FLOOR, _LEAST_BELIEF = np.float32(1e-30), np.float32(1e-37)
_LEAST_PRODUCT = 1e-250


@kernel("void(i8[::1], u4[::1], f4[::1], f4[::1], i4[::1])")
def choose(offsets: Array, antecedents: Array, scores: Array, new: Array, choices: Array) -> None:
    for i in range(len(new)):
        best, choice = new[i], NEW
        for link in range(np.uint64(offsets[i]), np.uint64(offsets[i + 1])):
            score, j = scores[link], wide(antecedents[link])
            choice = j if score > best else choice
            best = score if score > best else best
        choices[i] = choice


@kernel(
    "void(i8[::1], u4[::1], f4[::1], f4[::1], u1[::1], i1[:, ::1], f4[:, :, :, ::1],"
    " i4[:, :, ::1], i4[::1])"
)
def commit(
    offsets: Array,
    antecedents: Array,
    scores: Array,  # gains the entities' terms
    new: Array,
    classes: Array,
    values: Array,  # [n, m]
    shares: Array,  # [m, k, class, bucket]
    counts: Array,  # scratch: [n, m, k + 1], by entity; the last of each row is its total
    choices: Array,
) -> None:
    n, m, k = len(new), shares.shape[0], shares.shape[1]
    entities, started = np.empty(n, np.uint32), 0
    for i in range(n):
        first, last, own = np.uint64(offsets[i]), np.uint64(offsets[i + 1]), classes[i]
        for p in range(m):
            if values[i, p] >= 0:
                x = np.uint8(values[i, p])
                for link in range(first, last):
                    entity = entities[antecedents[link]]
                    same, total = counts[entity, p, x], counts[entity, p, np.uint8(k)]
                    bucket = (total > 0) + (same > 0) * (1 + (2 * same > total) + (same == total))
                    scores[link] += shares[p, x, own, np.uint8(bucket)]
        best, choice = new[i], NEW
        for link in range(first, last):
            score, j = scores[link], wide(antecedents[link])
            choice = j if score > best else choice
            best = score if score > best else best
        if choice == NEW:
            for p in range(m):
                for value in range(k + 1):
                    counts[started, p, value] = 0
            entities[i], started = started, started + 1
        else:
            entities[i] = entities[choice]
        for p in range(m):
            if values[i, p] >= 0:
                counts[entities[i], p, values[i, p]] += 1
                counts[entities[i], p, k] += 1
        choices[i] = choice


@helper
def _update(old: np.float32, new: np.float32, damped: bool) -> np.float32:
    new = _FLOOR if new < _FLOOR else new
    return np.float32(np.sqrt(old) * np.sqrt(new)) if damped else new


@helper
def _normalise(products: Array, beliefs: Array) -> bool:
    """Normalise `products` into `beliefs`, both [m, k, n]. Return False near underflow."""
    m, k, n = products.shape
    scales, small = np.empty(n), 0
    for p in range(m):
        for i in range(n):
            scales[i] = 0
        for x in range(k):
            for i in range(n):
                scales[i] += products[p, x, i]
        for i in range(n):
            small += scales[i] < _LEAST_PRODUCT
            scales[i] = 1 / scales[i]
        for x in range(k):
            for i in range(n):
                belief = np.float32(products[p, x, i] * scales[i])
                beliefs[p, x, i] = _LEAST_BELIEF if belief < _LEAST_BELIEF else belief
    return small == 0


@helper
def _multiply_logs(phi: Array, ends: Array, messages: Array, products: Array) -> None:
    """Recompute the products of messages through logarithms: slower, but safe from underflow."""
    m, k, n = phi.shape
    for p in range(m):
        for x in range(k):
            for i in range(n):
                products[p, x, i] = math.log(phi[p, x, i])
            for link in range(ends.shape[1]):
                for side in range(2):
                    message = messages[link // BLOCK, p, side * k + x, link % BLOCK]
                    products[p, x, ends[side, link]] += math.log(message)
        for i in range(n):
            top = -np.inf
            for x in range(k):
                top = max(top, products[p, x, i])
            for x in range(k):
                products[p, x, i] = math.exp(products[p, x, i] - top)


@kernel(
    "void(i8[::1], u4[::1], f4[::1], f4[::1], f4[:, :, ::1], f8, i8, b1,"
    " f4[:, :, :, ::1], u4[:, ::1], f8[::1], f8[::1], f4[:, :, ::1], f8[:, :, ::1])"
)
def propagate(
    offsets: Array,
    antecedents: Array,
    scores: Array,  # become marginals
    new: Array,  # likewise
    phi: Array,  # [m, k, n]
    boost: float,  # for every link's score
    rounds: int,
    damped: bool,
    messages: Array,  # scratch, like the rest: [blocks, m, 2k + 1, BLOCK]
    ends: Array,  # [2, blocks * BLOCK]: mention i, and antecedent j
    priors: Array,  # [blocks * BLOCK]: exp s
    weights: Array,  # likewise: that times every r
    beliefs: Array,  # [m, k, n]
    products: Array,  # likewise, before normalising
) -> None:
    """Run the reference's belief propagation, with float64 products in place of logarithms."""
    (m, k, n), blocks = phi.shape, len(messages)
    # The links that pad the last block have no weight, so they send mention 0 nothing but ones.
    for link in range(offsets[n], blocks * BLOCK):
        ends[0, link] = ends[1, link] = priors[link] = weights[link] = 0
    alone, totals = np.empty(n), np.empty(n)
    for i in range(n):
        first, last, top = np.uint64(offsets[i]), np.uint64(offsets[i + 1]), new[i]
        for link in range(first, last):
            top = max(top, scores[link])
        alone[i] = math.exp(max(new[i] - top - boost, -600.0))  # so that no total is 0
        for link in range(first, last):
            ends[0, link], ends[1, link] = i, antecedents[link]
            priors[link] = weights[link] = math.exp(np.float64(scores[link]) - top)

    u, v = np.empty((k, BLOCK), np.float32), np.empty((k, BLOCK), np.float32)
    lanes = np.empty((7, BLOCK), np.float32)
    here, elsewhere, scale_u, scale_v, alpha, rest, dot = 0, 1, 2, 3, 4, 5, 6
    flat_phi, flat_products = phi.reshape(-1), products.reshape(-1)
    for at in range(len(flat_phi)):
        flat_products[at] = flat_phi[at]

    for done in range(rounds + 1):
        for i in range(n):
            total = alone[i]
            for link in range(np.uint64(offsets[i]), np.uint64(offsets[i + 1])):
                total += weights[link]
            totals[i] = total
        if done == rounds:
            break
        if not _normalise(products, beliefs):
            _multiply_logs(phi, ends, messages, products)
            _normalise(products, beliefs)
        for at in range(len(flat_phi)):
            flat_products[at] = flat_phi[at]

        for block in range(blocks):
            low, high = block * BLOCK, (block + 1) * BLOCK
            own, other = ends[0, low:high], ends[1, low:high]
            weight, prior = weights[low:high], priors[low:high]
            for at in range(BLOCK):
                total = totals[own[at]]
                share = weight[at] / total
                lanes[here, at], lanes[elsewhere, at] = share, 1 - share
                weight[at] = prior[at]
            for p in range(m):
                sent = messages[block, p]  # k rows to P_i, k rows to P_j, and r
                for row in range(2 * k + 1 if done == 0 else 0):
                    for at in range(BLOCK):
                        sent[row, at] = 1
                for at in range(BLOCK):
                    lanes[scale_u, at] = lanes[scale_v, at] = lanes[dot, at] = 0
                for x in range(k):
                    belief = beliefs[p, x]
                    for at in range(BLOCK):
                        u[x, at], v[x, at] = belief[own[at]], belief[other[at]]
                    for at in range(BLOCK):
                        u[x, at] /= sent[x, at]
                        lanes[scale_u, at] += u[x, at]
                    for at in range(BLOCK):
                        v[x, at] /= sent[k + x, at]
                        lanes[scale_v, at] += v[x, at]
                for at in range(BLOCK):
                    lanes[scale_u, at] = np.float32(1) / lanes[scale_u, at]
                    lanes[scale_v, at] = np.float32(1) / lanes[scale_v, at]
                    away = sent[2 * k, at] * lanes[elsewhere, at]
                    scale = np.float32(1) / (lanes[here, at] + away)
                    lanes[alpha, at], lanes[rest, at] = lanes[here, at] * scale, away * scale
                for x in range(k):
                    for at in range(BLOCK):
                        u[x, at] *= lanes[scale_u, at]
                        v[x, at] *= lanes[scale_v, at]
                        lanes[dot, at] += u[x, at] * v[x, at]
                    if done == rounds - 1:
                        continue  # decoding needs no beliefs about properties
                    for at in range(BLOCK):
                        message = lanes[rest, at] + lanes[alpha, at] * v[x, at]
                        sent[x, at] = _update(sent[x, at], message, damped)
                    for at in range(BLOCK):
                        message = lanes[rest, at] + lanes[alpha, at] * u[x, at]
                        sent[k + x, at] = _update(sent[k + x, at], message, damped)
                    product = products[p, x]
                    # Neighbouring links share a mention, and would wait for each other's store.
                    for step in range(16):
                        for at in range(step, BLOCK, 16):
                            product[own[at]] *= sent[x, at]
                            product[other[at]] *= sent[k + x, at]
                for at in range(BLOCK):
                    sent[2 * k, at] = _update(sent[2 * k, at], lanes[dot, at], damped)
                    weight[at] *= sent[2 * k, at]

    for i in range(n):
        scale = 1 / totals[i]
        new[i] = alone[i] * scale
        for link in range(np.uint64(offsets[i]), np.uint64(offsets[i + 1])):
            scores[link] = weights[link] * scale
