"""What the faults do to the units. A unit's quality is its harm plus standard normal noise; above 0 it is a defect."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri, pdtr

from rca.model.arrays import Floats, Mask
from rca.model.result import Candidate
from rca.simulate.design import DAY, HOUR, Design, Fault
from rca.simulate.flow import Flow
from rca.simulate.signals import Signals, wander

CODES = ("crack", "stain", "warp")
NOMINAL, SPREAD = 50.0, 2.0  # of a measured outcome
COUNTED = 10  # defects counted for each defective unit that pass/fail would show


@dataclass(frozen=True)
class Quality:
    """`values` is 0/1, a count or a measurement; with codes, 0 or the number of the code from 1."""

    values: Floats
    avoidable: tuple[float, ...]  # for each fault: the loss with it, less the loss on the same noise without it


def quality(signals: Signals, faults: Sequence[Fault]) -> Quality:
    design, flow = signals.design, signals.flow
    modes = len(CODES) if design.outcome == "codes" else 1
    usual = np.array([_background(design, flow, mode, design.rate / modes) for mode in range(modes)])
    noise = design.random("quality").standard_normal(usual.shape)
    harms = np.zeros((len(faults), 2, *usual.shape))  # for each fault, with it and without
    for index, fault in enumerate(faults):
        doses = _doses(signals, fault, faults)
        lasts = (min(fault.end, design.span) - fault.start) / design.span
        wanted = fault.strength * design.rate * len(flow.tested) * (0.5 if lasts == 1 else lasts)
        harms[index, :, index % modes] = doses * _gain(usual[index % modes], doses, wanted)
    actual = usual + noise + harms[:, 0].sum(axis=0)
    values = _observed(design, actual)
    without = [_observed(design, actual - harm[0] + harm[1]) for harm in harms]
    avoidable = (_loss(design, values, i % modes) - _loss(design, other, i % modes) for i, other in enumerate(without))
    return Quality(values, tuple(avoidable))


def upper_limit(design: Design) -> float:
    return round(float(NOMINAL - SPREAD * ndtri(design.rate)), 1)


def _background(design: Design, flow: Flow, mode: int, rate: float) -> Floats:
    rng, hour = design.random("background", str(mode)), flow.tested / HOUR
    drift = wander(rng, int(hour.max()) + 2, DAY / HOUR)
    harm = design.drift * np.interp(hour, np.arange(len(drift)), drift) + design.hard_product * flow.hard
    harm += design.order_spread * rng.standard_normal(flow.order[-1] + 1)[flow.order]
    return np.asarray(harm - harm.mean() + ndtri(rate) * np.sqrt(1 + harm.var()))


def _doses(signals: Signals, fault: Fault, faults: Sequence[Fault]) -> Floats:
    """How much of the harm reaches each unit: with the fault, and without."""
    design, flow, cause = signals.design, signals.flow, fault.cause
    if fault.harms:
        healthy = Signals(design, flow, [other.upset for other in faults if other is not fault])
        reduce = np.maximum if fault.pattern == "spikes" else np.add
        exposure = np.array([world.per_unit(fault.harms, reduce) for world in (signals, healthy)])
        if fault.pattern == "spread":
            exposure = np.abs(exposure)
        elif fault.pattern != "spikes" and exposure[0].sum() < exposure[1].sum():
            exposure = -exposure
        doses = _beyond(exposure, fault)
    else:
        visits = flow.visits[str(cause.step)]
        if cause.factor == "wait":
            doses = _beyond(np.log([visits.wait + 60, visits.usual_wait + 60]), fault)
        else:
            during = (visits.start >= fault.start) & (visits.start < fault.end)
            doses = np.outer([1.0, 0.0], _met(design, flow, cause) & during)
    return doses if fault.only_with is None else doses * _met(design, flow, fault.only_with)


def _beyond(exposure: Floats, fault: Fault) -> Floats:
    """Harm begins at the edge of the usual range; for a chronic cause, well inside it."""
    if fault.pattern == "chronic":
        return np.outer([1, 0], np.maximum(exposure[0] - np.quantile(exposure[0], 0.75), 0))
    return np.asarray(np.maximum(exposure - np.quantile(exposure[1], 0.99), 0))


def _met(design: Design, flow: Flow, candidate: Candidate) -> Mask:
    """The units that used that machine, or carry that label."""
    station = design.station(candidate.node)
    if station is None:
        return np.asarray(flow.hard == design.products.index(str(candidate.level)))
    visits = flow.visits[station.name]
    if candidate.factor == "machine":
        return np.asarray(visits.machine == station.machines.index(str(candidate.machine)))
    return np.asarray(visits.labels[candidate.factor] == candidate.level)


def _gain(usual: Floats, doses: Floats, wanted: float) -> float:
    """The least gain that adds the wanted number of defects, or else the one that comes nearest."""
    hit = doses.any(axis=0)
    gains = np.geomspace(0.01, 30, 60)
    added = np.array([np.sum(ndtr(usual[hit] + gain * doses[:, hit]) * [[1], [-1]]) for gain in gains])
    rising = added.argmax() + 1
    return float(np.interp(wanted, np.maximum.accumulate(added[:rising]), gains[:rising]))


def _observed(design: Design, latent: Floats) -> Floats:
    match design.outcome:
        case "measure" | "tolerance":
            return np.asarray(np.round(upper_limit(design) + SPREAD * latent[0], 2))
        case "count":  # Poisson quantiles of the same noise, so that removing a fault never adds a defect
            noise = design.random("quality").standard_normal(latent.shape[1])
            below = pdtr(np.arange(40)[:, None], COUNTED * ndtr(latent[0] - noise))
            return np.asarray(np.sum(below < ndtr(noise), axis=0), float)
    return np.where(latent.max(axis=0) > 0, latent.argmax(axis=0) + 1.0, 0)


def _loss(design: Design, values: Floats, mode: int) -> float:
    match design.outcome:
        case "measure":
            return float(values.mean())
        case "tolerance":
            return float(np.sum(values > upper_limit(design)))
        case "count":
            return float(values.sum())
    return float(np.sum(values == mode + 1))
