"""The problem inside a Newton step: minimise ½dᵀHd + g·d + Σ λ_j·|x_j + d_j|, with H small and dense.

Sweeps of coordinate descent find the signs, and are all that a well-conditioned problem needs. Bends of one column
are nearly collinear and would take thousands, so sweeps alternate with a direct solve on the terms in use. It
stops once a sweep finds no optimality condition off by more than the tolerance, or after 30 direct solves.
"""

import numpy as np

from measurefit.arrays import Floats, Integers
from measurefit.learn.compiled import borrowing, compiled


@compiled
def small_lasso(
    hessian: Floats, gradient: Floats, lambdas: Floats, start: Floats, tolerance: float
) -> tuple[Floats, bool]:
    """The new x, once no term's optimality condition is off by over `tolerance`; and False if H is not definite."""
    x, g = start.copy(), gradient.copy()
    for _ in range(30):
        # As many sweeps as cost about one factorisation.
        for _ in range(3 + np.count_nonzero(x) // 16):
            if sweep(hessian, lambdas, x, g) <= tolerance:
                return x, True
        if not solve_on_signs(hessian, lambdas, x, g):
            return x, False
    return x, True


@borrowing
def move_coordinate(hessian: Floats, j: int, to: float, x: Floats, g: Floats) -> None:
    change, x[j] = to - x[j], to
    for k in range(len(g)):
        g[k] += change * hessian[j, k]


@borrowing
def sweep(hessian: Floats, lambdas: Floats, x: Floats, g: Floats) -> float:
    """One pass of coordinate descent. Returns the largest violation that it met."""
    worst = 0.0
    for j in range(len(x)):
        target = hessian[j, j] * x[j] - g[j]
        best = np.sign(target) * max(abs(target) - lambdas[j], 0.0) / hessian[j, j]
        if best != x[j]:
            worst = max(worst, abs(best - x[j]) * hessian[j, j])
            move_coordinate(hessian, j, best, x, g)
    return worst


@compiled
def solve_on_signs(hessian: Floats, lambdas: Floats, x: Floats, g: Floats) -> bool:
    """Move to the optimum that keeps every sign. A term that reaches zero on the way leaves, and the rest go on."""
    used, count = np.empty(len(x), np.int64), 0
    for j in range(len(x)):
        if x[j] != 0 or lambdas[j] == 0:
            used[count] = j
            count += 1
    factor = np.zeros((count, count))
    if not cholesky(hessian, used[:count], factor):
        return False
    point, residual, move = x.copy(), np.empty(count), np.empty(count)
    for a in range(count):
        residual[a] = -g[used[a]] - lambdas[used[a]] * np.sign(x[used[a]])
    while count > 0:
        substitute(factor, count, residual, move)
        step, first = 1.0, -1
        for a in range(count):
            now = point[used[a]]
            if lambdas[used[a]] > 0 and now * move[a] < 0 and -now / move[a] < step:
                step, first = -now / move[a], a
        for a in range(count):
            point[used[a]] += step * move[a]
            residual[a] *= 1 - step
        if first < 0:
            break
        point[used[first]] = 0.0
        remove(factor, count, first)
        count -= 1
        for a in range(first, count):
            used[a], residual[a] = used[a + 1], residual[a + 1]
    for j in range(len(x)):
        if point[j] != x[j]:
            move_coordinate(hessian, j, point[j], x, g)
    return True


@borrowing
def cholesky(hessian: Floats, used: Integers, factor: Floats) -> bool:
    """Fill in the upper triangular U with UᵀU = H on the used terms, if there is one."""
    for a in range(len(used)):
        line = factor[a, a:]
        for b in range(len(line)):
            line[b] = hessian[used[a], used[a + b]]
        # Four earlier rows at a time, as the loop is bound by its stores.
        for k in range(0, a - 3, 4):
            p, q, r, s = factor[k, a:], factor[k + 1, a:], factor[k + 2, a:], factor[k + 3, a:]
            p0, q0, r0, s0 = p[0], q[0], r[0], s[0]
            for b in range(len(line)):
                line[b] -= p0 * p[b] + q0 * q[b] + r0 * r[b] + s0 * s[b]
        for k in range(a - a % 4, a):
            weight, earlier = factor[k, a], factor[k, a:]
            for b in range(len(line)):
                line[b] -= weight * earlier[b]
        if line[0] <= 1e-13 * hessian[used[a], used[a]]:
            return False
        root = np.sqrt(line[0])
        for b in range(len(line)):
            line[b] /= root
    return True


@borrowing
def substitute(factor: Floats, count: int, right: Floats, out: Floats) -> None:
    """Solve UᵀU out = right."""
    for a in range(count):
        out[a] = right[a]
    for a in range(count):
        out[a] /= factor[a, a]
        line, rest, known = factor[a, a + 1 : count], out[a + 1 : count], out[a]
        for b in range(len(line)):
            rest[b] -= known * line[b]
    for a in range(count - 1, -1, -1):
        line, rest, total = factor[a, a + 1 : count], out[a + 1 : count], 0.0
        for b in range(len(line)):
            total += line[b] * rest[b]
        out[a] = (out[a] - total) / factor[a, a]


@borrowing
def remove(factor: Floats, count: int, gone: int) -> None:
    """Drop a column of U, and rotate rows until it is triangular again."""
    for a in range(count):
        line = factor[a, max(gone, a - 1) : count]
        for b in range(len(line) - 1):
            line[b] = line[b + 1]
    for a in range(gone, count - 1):
        upper, lower = factor[a, a : count - 1], factor[a + 1, a : count - 1]
        length = np.sqrt(upper[0] ** 2 + lower[0] ** 2)
        cos, sin = upper[0] / length, lower[0] / length
        for b in range(len(upper)):
            upper[b], lower[b] = cos * upper[b] + sin * lower[b], cos * lower[b] - sin * upper[b]
