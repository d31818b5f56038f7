"""Orthogonal matching pursuit for many signals over one dictionary (Rubinstein, Zibulevsky and Elad, 2008)."""

import numpy as np
from threadpoolctl import ThreadpoolController

from ctsim.lanes import LANES, aligned_zeros, bits_below, largest, load, lowest_bit, maximum, splat, step, store
from ctsim.threads import bare_kernel, each, spans

CHUNK = 96  # signals whose correlations stay in the cache
F = np.float32
_BLAS = ThreadpoolController()


def omp(
    signals: np.ndarray, atoms: np.ndarray, sparsity: int, tolerance: float = 0.0, by_residual: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Code ``(n, d)`` signals over ``(m, d)`` unit atoms: ``(indices, coefficients)``, each ``(n, sparsity)``.

    A signal takes no more atoms once its squared residual is within ``tolerance``; unused places hold zeros. The
    next atom is the one most correlated with the residual or, with ``by_residual``, the one that lowers it most.
    """
    sparsity = min(sparsity, len(atoms))
    signals = np.ascontiguousarray(signals, F)
    padded = np.zeros((-(-len(atoms) // (2 * LANES)) * 2 * LANES, atoms.shape[1]), F)
    padded[: len(atoms)] = atoms
    columns = np.ascontiguousarray(padded.T)
    gram = np.matmul(padded, columns, out=aligned_zeros(len(padded) ** 2).reshape(len(padded), -1))
    indices, coefficients = np.zeros((len(signals), sparsity), np.int32), np.zeros((len(signals), sparsity), F)

    def code(block: slice) -> None:
        correlations, work = (aligned_zeros(rows * len(padded)).reshape(rows, -1) for rows in (CHUNK, sparsity + 3))
        for start in range(block.start, block.stop, CHUNK):
            some = slice(start, min(start + CHUNK, block.stop))
            np.matmul(signals[some], columns, out=correlations[: some.stop - start])
            _pursue(
                signals[some], correlations, gram, F(tolerance), by_residual, work, indices[some], coefficients[some]
            )

    with _BLAS.limit(limits=1):
        each(code, spans(len(signals), 64 * CHUNK))
    return indices, coefficients


@bare_kernel
def _pursue(
    signals: np.ndarray,
    correlations: np.ndarray,
    gram: np.ndarray,
    tolerance: float,
    by_residual: bool,
    work: np.ndarray,
    indices: np.ndarray,
    coefficients: np.ndarray,
) -> None:
    count, sparsity = len(gram), indices.shape[1]
    # Row k of `basis` holds every atom's component along the k-th orthonormalised chosen atom.
    basis, merit, spare, gains = work[:sparsity], work[sparsity], work[sparsity + 1], work[sparsity + 2]
    for n in range(len(signals)):
        row, energy, used = n * count, F(0), 0
        for i in range(signals.shape[1]):
            energy += signals[n, i] * signals[n, i]
        floor = np.maximum(tolerance, F(1e-7) * energy)
        best = splat(F(0))
        for at in range(0, count, LANES):
            value = load(correlations, row + at) * load(correlations, row + at)
            store(merit, at, value)
            store(spare, at, splat(F(1.00001)))
            best = maximum(best, value)
        while used < sparsity and energy > floor:
            top = splat(largest(best))
            chosen = lowest_bit(~bits_below(best, top))
            while merit[np.uintp(chosen)] < largest(top) and chosen + LANES < count:
                chosen += LANES
            length = gram[chosen, chosen]
            for k in range(used):
                length -= basis[k, chosen] ** 2
            if length < F(1e-5):
                break
            inverse = F(1) / np.sqrt(length)
            gains[used], indices[n, used] = correlations[n, chosen] * inverse, chosen
            energy -= gains[used] ** 2
            basis[used, chosen] = length * inverse
            used += 1
            if used == sparsity:
                break
            best, last = splat(F(0)), used - 1
            for at in range(0, count, 2 * LANES):
                first, second = load(gram, chosen * count + at), load(gram, chosen * count + at + LANES)
                for k in range(last):
                    weight = splat(basis[np.uintp(k), np.uintp(chosen)])
                    first = first - load(basis, k * count + at) * weight
                    second = second - load(basis, k * count + at + LANES) * weight
                for place, along in ((at, first * splat(inverse)), (at + LANES, second * splat(inverse))):
                    store(basis, last * count + place, along)
                    value = load(correlations, row + place) - along * splat(gains[last])
                    store(correlations, row + place, value)
                    value = value * value
                    if by_residual:
                        left = maximum(load(spare, place) - along * along, splat(F(1e-5)))
                        store(spare, place, left)
                        value = value / left * step(left, splat(F(1e-4)))  # an atom in the span adds nothing
                    store(merit, place, value)
                    best = maximum(best, value)
        for k in range(used - 1, -1, -1):
            total = gains[k]
            for j in range(k + 1, used):
                total -= basis[k, indices[n, j]] * coefficients[n, j]
            coefficients[n, k] = total / basis[k, indices[n, k]]
