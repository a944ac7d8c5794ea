"""The sparse design of the mixed model's labels, batches and drift."""

from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array, hstack

from rca.model.arrays import Floats, Ints
from rca.stats.groups import equal_bins

_MOST_BINS = 96


@dataclass(frozen=True)
class Background:
    """What is adjusted for. Units that agree in all of it form a cell; cells are in order of their batch."""

    cell: Ints  # (units,)
    basis: csr_array  # (cells, columns) of 0 and 1: intercept, the labels' levels, then the bins of time
    batch: Ints  # (cells,)
    bin_times: Floats
    memory: float  # of the drift, in the unit of `bin_times`
    bin_machines: Ints | None = None
    own: float = 0.0  # the share of the drift's variance that each machine has to itself
    is_smooth: bool = False  # it has a slope that lasts, as a Matérn process of order 3/2

    @classmethod
    def of(cls, batch: Ints, labels: list[Ints], time_bin: Ints, bin_times: Floats, memory: float) -> "Background":
        """Codes count from 0. Without time, `bin_times` is empty."""
        cell = batch.astype(np.int64)
        for codes in (time_bin, *labels):
            _, first, cell = np.unique(cell * (codes.max() + 1) + codes, return_index=True, return_inverse=True)
        blocks = [(codes[first], codes.max() + 1) for codes in (0 * cell, *labels)]
        blocks += [(time_bin[first], len(bin_times))] if len(bin_times) else []
        basis = hstack([summing(*block).T for block in blocks], "csr")
        return cls(cell, basis, np.unique(batch[first], return_inverse=True)[1], bin_times, memory)

    def by_machine(self, machine: Ints, time: Floats) -> "Background":
        """With a drift that is mostly each machine's own, on about as many bins as before."""
        count, bins = int(machine.max()) + 1, len(self.bin_times)
        _, time_bin = np.unique(
            equal_bins(time, max(_MOST_BINS // count, 8) if bins > 24 else bins) * count + machine, return_inverse=True
        )
        _, first, cell = np.unique(self.cell * (time_bin.max() + 1) + time_bin, return_index=True, return_inverse=True)
        sizes = np.bincount(time_bin)
        basis = hstack([self.basis[self.cell[first], :-bins], summing(time_bin[first], len(sizes)).T], "csr")
        times, machines = np.bincount(time_bin, time - time.min()) / sizes, np.bincount(time_bin, machine) / sizes
        batch = self.batch[self.cell[first]]
        return Background(cell, basis, batch, times, self.memory, machines.astype(int), 0.8, self.is_smooth)

    def in_batches(self, batch: Ints) -> "Background":
        """With a random effect for each of these, in place of the present batches."""
        batch = np.unique(batch, return_inverse=True)[1]
        _, first, cell = np.unique(batch * len(self.batch) + self.cell, return_index=True, return_inverse=True)
        return replace(self, cell=cell, basis=self.basis[self.cell[first]], batch=batch[first])

    @cached_property
    def to_cells(self) -> csr_array:
        return summing(self.cell, len(self.batch))

    @cached_property
    def to_batches(self) -> csr_array:
        return summing(self.batch, self.batch[-1] + 1)

    @cached_property
    def to_columns(self) -> csr_array:
        return csr_array(self.basis.T)

    @cached_property
    def _columns(self) -> Ints:
        """(cells, entries): where each cell's row of the basis is 1."""
        return np.asarray(self.basis.indices.reshape(len(self.batch), -1), np.intp)

    def gram(self, weights: Floats) -> Floats:
        """Of the basis, with a weight for each cell."""
        size, columns = self.basis.shape[1], self._columns
        pairs = (columns[:, :, None] * size + columns[:, None, :]).ravel()
        return np.asarray(np.bincount(pairs, np.repeat(weights, columns.shape[1] ** 2), size**2).reshape(size, size))

    def cross(self, weights: Floats, terms: Floats) -> Floats:
        """(batches, parameters): each batch's sums of the weighted basis, and of `terms` (cells, terms)."""
        size, batches = self.basis.shape[1] + terms.shape[1], self.batch[-1] + 1
        places, entries = (self.batch[:, None] * size + self._columns).ravel(), self._columns.shape[1]
        cross = np.bincount(places, np.repeat(weights, entries), batches * size).reshape(batches, size)
        cross[:, self.basis.shape[1] :] = self.to_batches @ terms
        return np.asarray(cross)

    def cross_gram(self, cross: Floats, weights: Floats, by_batch: Floats) -> Floats:
        """`cross.T @ diag(by_batch) @ cross`. A batch touches few of the columns, which saves most of the work."""
        sparse = copy(self._columns_by_batch)
        sparse.data = weights[self.to_columns.indices] * by_batch[sparse.indices]
        return np.vstack([sparse @ cross, (cross[:, self.basis.shape[1] :].T * by_batch) @ cross])

    @cached_property
    def _columns_by_batch(self) -> csr_array:
        by_cell = self.to_columns
        return csr_array(
            (by_cell.data, self.batch[by_cell.indices], by_cell.indptr), (by_cell.shape[0], self.batch[-1] + 1)
        )

    @cached_property
    def drift_precision(self) -> Floats:
        distance = np.abs(self.bin_times[:, None] - self.bin_times[None, :]) / self.memory
        apart = 0 if self.bin_machines is None else self.bin_machines[:, None] != self.bin_machines
        alike = np.exp(-distance) * (1 + distance * self.is_smooth) * (1 - self.own * apart)
        return np.linalg.inv(alike + 1e-3 * np.eye(len(distance)))

    @cached_property
    def drift_volume(self) -> float:
        return float(np.linalg.slogdet(self.drift_precision)[1])


def summing(codes: Ints, groups: int = 0) -> csr_array:
    """(groups, values): the matrix that adds up each group."""
    return csr_array((np.ones(len(codes)), (codes, np.arange(len(codes)))), (groups or codes.max() + 1, len(codes)))
