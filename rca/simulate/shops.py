"""Runs a shop with one fault, sized by the evidence that it would give to someone who knew its form."""

import zlib
from dataclasses import dataclass, field
from datetime import UTC

import numpy as np
import polars as pl

from rca.model.arrays import Floats, Ints, Mask
from rca.model.result import Candidate, Pattern
from rca.simulate.design import START
from rca.simulate.shops_design import SHOPS, Operation, Shop
from rca.simulate.signals import CALIBRATION, smoothed, wander
from rca.simulate.simulation import Simulation, sources
from rca.simulate.truth import Cause, Truth

BUMPS = {"dip": (0.65, -1), "overshoot": (0.12, 1)}  # the centre, as a share of the third phase, and the sign
_BUMP_WIDTH, _READINGS_IN_STAY, _READINGS_IN_TAKT = 0.08, 60, 3
_DEFECT_RATE, _PRODUCT_EFFECT, _LOTS, _KNOTS = 0.05, 0.5, 10, 40


@dataclass
class _Harm:
    """`exposure` is what the fault does to each unit, up to a factor."""

    cause: Candidate
    pattern: Pattern
    exposure: Floats | Mask
    twins: tuple[Candidate, ...] = ()
    only_with: Candidate | None = None


@dataclass
class _Run:
    shop: Shop
    fault: str
    rng: np.random.Generator
    harm: _Harm | None = None
    route: list[pl.DataFrame] = field(default_factory=list)
    logs: dict[str, tuple[Floats, Floats | pl.Series]] = field(default_factory=dict)
    drifts: dict[str, Floats] = field(default_factory=dict)  # for each machine, (units, knots)
    worse: set[str] = field(default_factory=set)  # machines whose drift left them worse than the rest, on average

    def __post_init__(self) -> None:
        shop, rng, order = self.shop, self.rng, np.arange(self.shop.units)
        stops = np.sort(rng.choice(order[1:], shop.stops, replace=False))
        changes = np.rint(
            (np.arange(1, shop.campaigns) + rng.uniform(-0.3, 0.3, shop.campaigns - 1)) / shop.campaigns * shop.units
        )
        pauses = np.ones(shop.units)
        pauses[stops] += rng.uniform(40, 120, shop.stops)
        self.ready = np.cumsum(pauses) * shop.takt
        self.restarts, self.product = self.ready[stops], np.searchsorted(changes, order, "right") % 2
        self.ticks = np.arange(0, self.ready[-1] + 3 * shop.takt, shop.takt / _READINGS_IN_TAKT)
        self.onset = self.ready[-1] * rng.uniform(0.4, 0.65)
        self.incoming = rng.standard_normal(shop.units)
        self.lot = np.minimum((order / shop.units * _LOTS + rng.uniform(0, 0.2, shop.units)).astype(int), _LOTS - 1)
        first = shop.operations[0]
        if self.fault in ("start_up", "changeover"):
            name, events = ("since_stop", stops) if self.fault == "start_up" else ("since_changeover", changes)
            cause, *twins = (Candidate(step=at.name, factor=name) for at in shop.operations)  # the line moves as one
            self.harm = _Harm(cause, "chronic", np.exp(-_since(order, events) / 8), tuple(twins))
        elif self.fault == "reaction":
            lot = rng.integers(2, _LOTS - 1)
            self.harm = _Harm(Candidate(step=first.name, factor="lot", level=f"L{lot}"), "episode", self.lot == lot)
        elif self.fault == "tool":
            tool = Candidate(step=None, machine=str(rng.choice(first.machines)), factor="machine")
            self.harm = _Harm(tool, "always", np.zeros(shop.units))

    def operate(self, at: Operation) -> None:
        rng, units, is_first = self.rng, self.shop.units, at is self.shop.operations[0]
        machine, culprit = rng.integers(len(at.machines), size=units), int(rng.integers(len(at.machines)))
        usual = np.array([seconds for seconds, _, _ in at.phases.values()])
        lengths = usual * rng.lognormal(0, at.uneven, (units, len(usual)))
        # A worn part misbehaves on some stays only, and by varying amounts.
        upset = (
            (machine == culprit) * (self.ready > self.onset) * (rng.random(units) < 0.6) * rng.uniform(0.5, 1.5, units)
        )
        if at.curve and self.fault in (*BUMPS, "timing", "phase_length"):
            factor = "duration" if self.fault == "phase_length" and at.has_phase_tag else at.curve
            self.harm = _Harm(Candidate(step=at.name, machine=at.machines[culprit], factor=factor), "shift", upset)
            if self.fault == "timing":
                lengths[:, :3] += np.outer(upset * 0.25 * usual[0], [1, 0, -1])
            elif self.fault == "phase_length":
                lengths[:, 3] *= 1 - 0.5 * upset
        elif is_first and self.fault == "duration":
            held = (rng.random(units) < 0.15) * rng.uniform(0.3, 0.7, units)
            lengths *= 1 + held[:, None]
            self.harm = _Harm(Candidate(step=at.name, factor="duration"), "chronic", held)
        stay = np.rint(lengths.sum(axis=1))
        start = np.rint(self.ready + rng.uniform(0.05, 0.15, units) * self.shop.takt)
        labels = (
            {"lot": [f"L{lot}" for lot in self.lot], self.shop.incoming: self.incoming.round(3)} if is_first else {}
        )
        if at.nests:
            nest = rng.integers(at.nests, size=units)
            labels["nest"] = [f"N{k + 1}" for k in nest]
            if self.fault == "position":
                cause = Candidate(step=at.name, machine=at.machines[culprit], factor="nest", level="N2")
                self.harm = _Harm(cause, "always", (machine == culprit) & (nest == 1))
        for code, name in enumerate(at.machines):
            own = machine == code
            work = np.cumsum(stay[own] + 1) - stay[own]
            start[own] = np.maximum.accumulate(start[own] - work) + work
            self.drifts[name] = self.drifts.get(name, 0) + own[:, None] * _drift_basis(start / self.ticks[-1])
            if f"{name}.{at.signals[0]}" not in self.logs:
                self._wander(at, name)
            if at.curve:
                self._draw(at, name, start[own], lengths[own], stay[own], upset[own], self.product[own])
            if self.harm and self.fault == "tool" and name == self.harm.cause.machine:
                self.harm.exposure = self.harm.exposure + own
        self._upset_signal(at, machine, culprit, start + stay / 2)
        visits = {
            "machine": pl.Series(at.machines).gather(machine),
            "start": _clock(start),
            "end": _clock(start + stay),
        }
        self.route.append(pl.DataFrame({"unit": _serials(units), "step": at.name, **visits, **labels}))
        self.ready = start + stay

    def _wander(self, at: Operation, machine: str) -> None:
        """The first signal wanders slowly, and is cold after each stop. The second is quick, and has a set point."""
        rng, size = self.rng, len(self.ticks)
        cold = 3 * np.exp(-_since(self.ticks, self.restarts - self.shop.takt) / (15 * self.shop.takt))
        slow = 0.8 * wander(rng, size, size / 15) + 0.6 * wander(rng, size, 10) - cold
        harmless = rng.choice([-4, 0, 0, 4]) * (self.ticks > rng.uniform(0, self.ticks[-1]))
        for signal, values in zip(at.signals, (slow, wander(rng, size, 6) + harmless), strict=True):
            sensor = CALIBRATION * rng.standard_normal() + 0.15 * rng.standard_normal(size)
            self.logs[f"{machine}.{signal}"] = self.ticks, 20 + values + sensor

    def _upset_signal(self, at: Operation, machine: Ints, culprit: int, middle: Floats) -> None:
        if at is not self.shop.operations[0] or self.fault not in ("step", "recurring", "scatter", "pair"):
            return
        signal = at.signals[self.fault in ("scatter", "pair")]
        everywhere = Candidate(step=at.name, factor=signal)
        logs = [np.asarray(self.logs[f"{name}.{signal}"][1]) for name in at.machines]
        if self.fault == "step":
            for values in logs:
                values += 5 * (self.ticks > self.onset)
            # A tool that serves several steps logs one tag for them all.
            twins = [Candidate(step=o.name, factor=signal) for o in self.shop.operations if o.machines == at.machines]
            self.harm = _Harm(everywhere, "shift", middle > self.onset, tuple(twins))
        elif self.fault == "recurring":
            spells = (np.arange(5) + self.rng.uniform(0.1, 0.7, 5)) / 5 * self.ticks[-1]
            logs[culprit] += 4 * (_since(self.ticks, spells) < self.ticks[-1] / 25)
            exposure = (machine == culprit) & (_since(middle, spells) < self.ticks[-1] / 25)
            self.harm = _Harm(everywhere.model_copy(update={"machine": at.machines[culprit]}), "recurring", exposure)
        elif self.fault == "scatter":
            cause = Candidate(step=at.name, factor=self.shop.incoming)
            self.harm = _Harm(cause, "chronic", np.maximum(self.incoming, 0))
        else:
            met = np.choose(machine, [np.interp(middle, self.ticks, (v - v.mean()) / v.std()) for v in logs])
            other = Candidate(step=at.name, factor=self.shop.incoming)
            twist = met * self.incoming
            self.harm = _Harm(everywhere, "chronic", twist - np.quantile(twist, 0.2), (other,), other)

    def _draw(
        self, at: Operation, machine: str, start: Floats, lengths: Floats, stay: Floats, upset: Floats, product: Ints
    ) -> None:
        """Logs at a fixed rate during each stay. Each product, and each stay, has a gain of its own."""
        rng, (usual, first, last) = self.rng, np.array(list(at.phases.values())).T
        edges = (
            start[:, None]
            + np.cumsum(np.pad(lengths, ((0, 0), (1, 0))), axis=1) * (stay / lengths.sum(axis=1))[:, None]
        )
        time = np.arange(0, edges.max(), usual.sum() / _READINGS_IN_STAY)
        unit, phase = np.divmod(np.searchsorted(edges.ravel(), time, "right") - 1, len(usual) + 1)
        time, unit, phase = (v[(phase < len(usual))] for v in (time, unit, phase))
        share = (time - edges[unit, phase]) / np.diff(edges)[unit, phase]
        wobble = (wander(rng, len(start), 20) + rng.standard_normal(len(start))) * 2 * at.noise / first[2]
        values = (first[phase] + share * (last - first)[phase]) * (1 + 0.06 * product + wobble)[unit]
        for kind, (centre, sign) in BUMPS.items():
            depth = at.noise * (0.5 * rng.standard_normal(len(start)) + 6 * upset * (self.fault == kind))
            values += sign * depth[unit] * (phase == 2) * np.exp(-0.5 * ((share - centre) / _BUMP_WIDTH) ** 2)
        self.logs[f"{machine}.{at.curve}"] = time, values + at.noise * rng.standard_normal(len(time))
        if at.has_phase_tag:
            self.logs[f"{machine}.phase"] = edges.ravel(), pl.Series([*at.phases, "idle"] * len(start))

    def results(self, standard_errors: float) -> tuple[Floats, Floats]:
        """With the fault and without it, on the same noise. A defect rate moves on the arcsine scale, where one unit's
        variance is 1 too. The standard error is that of generalised least squares, which allows for the drift.
        """
        shop, rng, units = self.shop, self.rng, self.shop.units
        basis = shop.drift * np.hstack(list(self.drifts.values()))
        drift = basis @ rng.standard_normal(basis.shape[1])
        self.worse = {name for name, own in self.drifts.items() if drift[own.any(axis=1)].mean() > drift.mean()}
        usual = drift + _PRODUCT_EFFECT * shop.drift * self.product
        exposure = 1.0 * self.harm.exposure if self.harm else np.zeros(units)
        nuisance = np.column_stack([basis, 100 * np.eye(2)[self.product]])
        shared = nuisance.T @ exposure
        information = exposure @ exposure - shared @ np.linalg.solve(
            nuisance.T @ nuisance + np.eye(len(shared)), shared
        )
        harm = exposure * standard_errors / np.sqrt(information or 1)
        if "bad" in shop.outcome:
            angle, luck = 2 * np.arcsin(np.sqrt(_DEFECT_RATE)) + usual, rng.random(units)
            with_fault, without = (1.0 * (luck < np.sin(np.clip(angle + h, 0, np.pi) / 2) ** 2) for h in (harm, 0))
            return with_fault, without
        noise = rng.standard_normal(units)
        if self.fault == "scatter":
            harm = noise * np.expm1(exposure * standard_errors / np.sqrt(2 * units * exposure.var()))
        return 50 + 2 * (usual + noise + harm), 50 + 2 * (usual + noise)

    def react(self, results: Floats) -> None:
        """The operator trims the last operation's set point, in notches, by how bad the latest results were."""
        recent = smoothed(results - results.mean(), 25)
        notches = np.append(0, np.rint(2 * recent / recent.std()))
        trim = notches[np.searchsorted(self.ready + 2 * self.shop.takt, self.ticks)]
        at = self.shop.operations[-1]
        for tag in (f"{machine}.{at.signals[1]}" for machine in at.machines):
            self.logs[tag] = self.ticks, np.asarray(self.logs[tag][1]) + trim


def simulate(shop: str, fault: str = "healthy", seed: int = 0, standard_errors: float = 12) -> Simulation:
    design = SHOPS[shop]
    if fault not in ("healthy", *design.faults):
        raise ValueError(f"{shop} has no fault {fault!r}; choose from healthy, {', '.join(design.faults)}")
    run = _Run(design, fault, np.random.default_rng([seed, zlib.crc32(f"{shop} {fault}".encode())]))
    for at in design.operations:
        run.operate(at)
    results, without = run.results(standard_errors)
    if fault == "reaction":
        run.react(results)
    name, causes, influences = design.outcome["name"], [], {"product", *run.worse}
    if harm := run.harm:
        loss = np.sum(results - without) if "bad" in design.outcome else np.mean(results - without)
        loss = results.var() - without.var() if fault == "scatter" else loss
        onset = _clock(np.array([run.onset]))[0].replace(tzinfo=UTC) if harm.pattern == "shift" else None
        # Where a step has one machine, a finding may name it or not.
        lone = {at.name: at.machines[0] for at in design.operations if len(at.machines) == 1}
        alike = (harm.cause, *harm.twins)
        twins = harm.twins + tuple(
            c.model_copy(update={"machine": None if c.machine else lone[c.step]}) for c in alike if c.step in lone
        )
        path = harm.cause.node, name
        causes = [Cause(harm.cause, name, harm.pattern, float(loss), onset, None, path, harm.only_with, twins)]
        influences |= {c.node for c in (harm.cause, *harm.twins)}
    units = {
        "unit": _serials(design.units),
        "time": _clock(run.ready + np.rint(design.takt / 4)),
        "product": pl.Series(["standard", "heavy"]).gather(run.product),
        name: np.where(results, "fail", "pass") if "bad" in design.outcome else results.round(3),
    }
    readings = [
        pl.DataFrame({"time": _clock(time), "tag": tag, "value": v if isinstance(v, pl.Series) else v.round(3)})
        for tag, (time, v) in run.logs.items()
    ]
    config = {
        "name": shop,
        "sources": sources(),
        "steps": [_step(design, at) for at in design.operations],
        "given": ["product"],
        "outcomes": [design.outcome],
    }
    return Simulation(
        START.replace(tzinfo=UTC),
        pl.concat(run.route, how="diagonal"),
        pl.concat(readings, how="vertical_relaxed"),
        pl.DataFrame(units),
        config,
        Truth(tuple(causes), frozenset(), frozenset(influences)),
    )


def _step(shop: Shop, at: Operation) -> dict[str, object]:
    signals = [*at.signals, *([at.curve] if at.curve else []), *(["phase"] if at.has_phase_tag else [])]
    factors = [*(["lot", shop.incoming] if at is shop.operations[0] else []), *(["nest"] if at.nests else [])]
    return {"name": at.name, "machines": list(at.machines), "signals": signals, "factors": factors}


def _since(now: Floats | Ints, events: Floats | Ints) -> Floats:
    return np.asarray(now - np.append(-np.inf, events)[np.searchsorted(events, now, "right")])


def _drift_basis(share: Floats) -> Floats:
    """(units, knots): times independent normal numbers, a drift of spread 1 that fades over a fifth of the run."""
    knots = np.linspace(0, 1, _KNOTS)
    hats = np.maximum(1 - np.abs(share[:, None] - knots) * (_KNOTS - 1), 0)
    return np.asarray(hats @ np.linalg.cholesky(np.exp(-5 * np.abs(knots[:, None] - knots))))


def _clock(seconds: Floats) -> pl.Series:
    return pl.Series(np.datetime64(START, "ms") + np.rint(seconds * 1e3).astype("timedelta64[ms]"))


def _serials(units: int) -> list[str]:
    return [f"U{10_000 + unit}" for unit in range(units)]
