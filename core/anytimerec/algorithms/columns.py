import numpy as np
from anytimerec.algorithms.arrays import Floats, Numbers
from anytimerec.algorithms.gram import Gram, head_slot, add_row
from anytimerec.algorithms.descent import Column, descend, allowed_gap
from anytimerec.algorithms.selection import score_cutoff
from anytimerec.algorithms.intrinsics import subroutine
from anytimerec.jit import kernel


@kernel
def solve_columns(
    gram, head, space, l2, l1, scale, items, exact, candidates, start, start_weights, P, indptr, indices, data
):
    for row in range(len(items)):
        item = items[row]
        size = _pool(
            gram,
            space,
            l2,
            l1,
            scale,
            item,
            exact,
            candidates.indices[candidates.indptr[row] : candidates.indptr[row + 1]],
            start.indices[start.indptr[row] : start.indptr[row + 1]],
            start_weights[start.indptr[row] :],
        )
        _solve(gram, head, space, size, 0.5 * scale[item] ** 2 * gram.diagonal[item], P)
        end = indptr[row]
        for at in range(size):
            if space.pool.weights[at] > 0:
                other = space.pool.items[at]
                indices[end], data[end] = other, space.pool.weights[at] / scale[other]
                end += 1
        indptr[row + 1] = end


@subroutine
def _pool(gram, space, l2, l1, scale, item, exact, listed, start, start_weights):
    totals, pool = space.tally.totals, space.pool
    touched = space.tally.touched[: add_row(gram, item, space.tally)]
    if exact:
        listed = touched
    size, own = np.uint64(0), scale[item]
    for at in range(len(listed)):
        other = pool.items[size] = listed[at]
        common = pool.target[size] = own * totals[other]
        totals[other] = 0
        size += np.uint64(common * scale[other] > l1)
    if not exact:
        for at in range(len(touched)):
            totals[touched[at]] = 0
    for at in range(len(start)):
        totals[start[at]] = start_weights[at]
    for at in range(size):
        other = pool.items[at]
        pool.ridge[at], pool.curvature[at], pool.weights[at] = scale[other], gram.diagonal[other], totals[other]
    for at in range(len(start)):
        totals[start[at]] = 0
    for at in range(size):
        inverse = np.float32(1) / pool.ridge[at]
        pool.weights[at] *= pool.ridge[at]
        pool.target[at] -= l1 * inverse
        pool.ridge[at] = l2 * inverse * inverse
        pool.curvature[at] += pool.ridge[at]
    return np.int64(size)


@subroutine
def _solve(gram, head, space, size, empty_loss, P):
    first, tolerance, rough, skip = int(P[0]), P[1], P[2], P[3]
    pool, working, members, moved, predicted = space.pool, space.working, space.members, space.moved, space.predicted
    gains = pool.slopes[:size]
    bits = gains.view(np.int32)
    indptr, buyers = gram.by_item.indptr, gram.by_item.indices
    count = np.uint64(0)
    for at in range(size):
        members[count] = at
        count += np.uint64(pool.weights[at] > 0)
    for at in members[:count]:
        item = pool.items[at]
        if head.slot[item] < 0:
            moved[at] = True
            for entry in range(indptr[item], indptr[item + 1]):
                predicted[buyers[entry]] += pool.weights[at] * gram.mass[buyers[entry]]
    converged = False
    for round in range(100):
        if size <= P[4]:
            bound, last = np.int32(-(2**31)), True
        else:
            active = _slopes(gram, head, space, size, np.int64(count))
            potential = np.float32(0)
            violators = np.int32(0)
            for at in range(size):
                slope = gains[at] if (gains[at] > 0) & (pool.weights[at] == 0) else np.float32(0)
                step = slope / pool.curvature[at]
                potential += slope * step
                gains[at] = step * np.sqrt(slope * step)
                violators = np.int32(violators + (slope > 0))
            allowed = allowed_gap(pool, size, empty_loss, tolerance)
            if converged and potential / 2 <= allowed:
                break
            wanted = max(first if active else int(P[5]), int(P[6] * active))
            bound = score_cutoff(bits, wanted)
            last = violators <= wanted and potential / 2 <= skip * allowed
        count = np.uint64(0)
        for at in range(size):
            members[count] = at
            count += np.uint64((bits[at] >= bound) | (pool.weights[at] > 0))
        heads = np.int64(0)
        for at in range(count):
            member = members[at]
            is_head = head.slot[pool.items[member]] >= 0
            moved[member] = not is_head
            if is_head:
                members[at], members[heads] = members[heads], member
                heads += 1
        for at in range(count):
            m = members[at]
            working.items[at], working.target[at], working.ridge[at], working.curvature[at], working.weights[at] = (
                pool.items[m],
                pool.target[m],
                pool.ridge[m],
                pool.curvature[m],
                pool.weights[m],
            )
        converged = descend(gram, head, space, heads, np.int64(count), empty_loss, tolerance, 0.0 if last else rough)
        for at in range(count):
            pool.weights[members[at]] = working.weights[at]
        if last:
            break
    for at in range(size):
        if moved[at]:
            item = pool.items[at]
            moved[at] = False
            for entry in range(indptr[item], indptr[item + 1]):
                predicted[buyers[entry]] = 0


@subroutine
def _slopes(gram, head, space, size, count):
    items, weights, slopes = space.pool.items[:size], space.pool.weights, space.pool.slopes
    heads, tails, predicted = space.members, space.order, space.predicted
    n_heads = n_tails = 0
    for at in range(size):
        slopes[at] = space.pool.target[at]
    for at in heads[:count]:
        if weights[at] > 0:
            if head.slot[items[at]] >= 0:
                heads[n_heads] = at
                n_heads += 1
            else:
                tails[n_tails] = at
                n_tails += 1
    totals = space.tally.totals
    for at in heads[:n_heads]:
        head_slot(gram, head, items[at], space.tally)
    dense = size * 8 > len(totals)
    for first in range(0, n_heads, 4):
        a, b, c, d = (
            heads[first],
            heads[min(first + 1, n_heads - 1)],
            heads[min(first + 2, n_heads - 1)],
            heads[min(first + 3, n_heads - 1)],
        )
        sa, sb, sc, sd = head.slot[items[a]], head.slot[items[b]], head.slot[items[c]], head.slot[items[d]]
        wa, wb, wc, wd = (
            weights[a] * head.unit[sa],
            weights[b] * (b != a) * head.unit[sb],
            weights[c] * (c != b) * head.unit[sc],
            weights[d] * (d != c) * head.unit[sd],
        )
        ra, rb, rc, rd = head.rows[sa], head.rows[sb], head.rows[sc], head.rows[sd]
        if dense:
            for item in range(len(totals)):
                totals[item] += (
                    wa * np.float32(ra[item])
                    + wb * np.float32(rb[item])
                    + wc * np.float32(rc[item])
                    + wd * np.float32(rd[item])
                )
        else:
            for at in range(len(items)):
                item = items[at]
                slopes[at] -= (
                    wa * np.float32(ra[item])
                    + wb * np.float32(rb[item])
                    + wc * np.float32(rc[item])
                    + wd * np.float32(rd[item])
                )
    if dense and n_heads:
        for at in range(size):
            slopes[at] -= totals[items[at]]
        for item in range(len(totals)):
            totals[item] = 0
    if n_tails:
        indptr, buyers = gram.by_item.indptr, gram.by_item.indices
        for at, item in enumerate(items):
            slope = slopes[at]
            if slope <= 0 or weights[at] > 0:
                continue
            if head.slot[item] >= 0:
                slot = head_slot(gram, head, item, space.tally)
                for tail in tails[:n_tails]:
                    slope -= weights[tail] * head.unit[slot] * np.float32(head.rows[slot, items[tail]])
            else:
                for entry in range(indptr[item], indptr[item + 1]):
                    slope -= predicted[buyers[entry]]
            slopes[at] = slope
    return n_heads + n_tails
