"""A plant's units and graph, in the form that the estimators take."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import networkx as nx
import numpy as np

from rca import pipeline
from rca.config.shape import parse_duration
from rca.effects.sample import Sample, Variable
from rca.evidence.scales import event_ages
from rca.graph.process import TIME
from rca.graph.routes import with_routes_held
from rca.model.errors import ConfigError, did_you_mean
from rca.model.graph import CausalGraph
from rca.model.plant import Plant
from rca.model.request import Request
from rca.model.table import Column, UnitTable

Progress = Callable[[str], None]


def quiet(_message: str) -> None:
    pass


@dataclass(frozen=True)
class Survey:
    job: pipeline.Job
    table: UnitTable
    graph: CausalGraph

    @classmethod
    def of(cls, plant: Plant, request: Request | None = None, progress: Progress = quiet) -> "Survey":
        """Loads what is new, and builds the unit table and the graph. One survey serves any number of questions."""
        pipeline.ingest(plant, progress)
        return cls(*pipeline.survey(plant, request or Request(), progress))

    @cached_property
    def columns(self) -> dict[str, list[Column]]:
        found: dict[str, list[Column]] = {}
        for column in self.table.columns:
            if column.summary in ("mean", "value"):
                found.setdefault(column.node, []).append(column)
        return found

    @cached_property
    def dag(self) -> "nx.DiGraph[str]":
        return with_routes_held(self.graph.dag, self.of_origin("machine"))

    def of_origin(self, origin: str) -> list[str]:
        return [node for node, columns in self.columns.items() if columns[0].origin == origin]

    @property
    def outcomes(self) -> list[str]:
        return [response.name for response in self.table.responses]

    def node(self, name: str) -> str:
        """The node that a user means: its full name, or a signal's or factor's name that only one step has."""
        nodes = [*self.outcomes, *self.columns]
        same = [node for node in nodes if node.casefold() == name.casefold()]
        matches = (
            [name] if name in nodes else same or [n for n in nodes if n.casefold().endswith(f".{name.casefold()}")]
        )
        if len(matches) == 1:
            return matches[0]
        if matches:
            raise ConfigError(f"'{name}' could be {' or '.join(matches[:8])}. Give the step too.")
        if name in self.job.plant.knowledge.hidden:
            raise ConfigError(f"'{name}' is declared as hidden, so there are no values to ask about.")
        why = next(
            (f" It was left out: {item.reason.rstrip('.')}." for item in self.table.left_out if item.name == name), ""
        )
        raise ConfigError(f"The plant has no signal, factor or outcome '{name}'.{why} {did_you_mean(name, nodes)}")

    def outcome(self, name: str | None) -> str:
        if name is None and len(self.outcomes) != 1:
            choices = f": {', '.join(self.outcomes)}" * bool(self.outcomes)
            raise ConfigError(f"Name the outcome, or a signal, with --on{choices}.")
        node = self.outcomes[0] if name is None else self.node(name)
        if node not in self.outcomes and self.columns[node][0].levels:
            raise ConfigError(f"'{node}' holds labels, so it has no mean to change. Ask about an outcome or a number.")
        return node

    def setting(self, node: str, value: str | float) -> str | float:
        """A wait, or the time since an event, may be given as it is printed: `2h` as well as 7200."""
        is_duration = node in self.of_origin("wait") or node in event_ages(self.table)
        span = parse_duration(value) if is_duration and isinstance(value, str) else None
        return value if span is None else span.total_seconds()

    def context(self, nodes: Iterable[str]) -> set[str]:
        """What the nightly analysis also adjusts for: the nodes' causes, the route, the given columns and time."""
        parents = {parent for node in nodes for parent in self.graph.dag.pred[node]}
        return {*parents, *self.of_origin("machine"), *self.of_origin("given"), TIME}

    def sample(self, subjects: Iterable[str], outcome: str | None = None) -> Sample:
        """The window's units that have the outcome, with the columns that a question about `subjects` may need.

        A missing label is a label of its own, except for a subject.
        """
        table, subjects = self.table, list(subjects)
        responses = {response.name: response for response in table.responses}
        rows = table.in_window & ~np.isnan(responses[outcome].values) if outcome in responses else table.in_window
        step = next((self.columns[n][0].step for n in subjects if n in self.columns and self._at_a_step(n)), None)

        def variable(node: str) -> Variable:
            if node in responses:
                return Variable(responses[node].values[rows].astype(float))
            if node == TIME and table.time is not None:
                return Variable(table.time[rows])
            column = min(self.columns[node], key=lambda column: column.step != step)
            values = column.values[rows].astype(float)
            if column.levels and node not in subjects and np.isnan(values).any():
                return Variable(np.nan_to_num(values, nan=len(column.levels)), (*column.levels, "(none)"))
            return Variable(values, column.levels)

        nodes = [*responses, *self.columns, *[TIME] * (table.time is not None)]
        weights = responses[outcome].weights if outcome in responses else None
        return Sample(
            OnDemand(nodes, variable),
            np.ones(np.count_nonzero(rows)) if weights is None else weights[rows].astype(float),
            None if table.batch is None else table.batch[rows],
            None if table.time is None else table.time[rows],
            clock=TIME,
        )

    def _at_a_step(self, node: str) -> bool:
        return self.columns[node][0].origin not in ("ambient", "given")

    def doubts(self, nodes: Iterable[str]) -> tuple[str, ...]:
        """What the graph leaves open about the causes of these nodes."""
        nodes, notes = set(nodes), []
        for edge in self.graph.undecided:
            if nodes & {edge.cause, edge.effect}:
                notes.append(
                    f"{edge.cause} and {edge.effect} are linked in a direction that the data do not settle, so this "
                    "may be the other's effect. Declare the direction under knowledge.causes."
                )
        for edge in self.graph.edges:
            if edge.effect in nodes and not self.graph.dag.has_edge(edge.cause, edge.effect):
                notes.append(f"{edge.cause} feeds back on {edge.effect}, which this answer does not allow for.")
        return tuple(notes)


class OnDemand(Mapping[str, Variable]):
    """Columns that are made when they are read, so that a wide, sparse table is never dense as a whole."""

    def __init__(self, names: Iterable[str], make: Callable[[str], Variable]) -> None:
        self._names, self._make = dict.fromkeys(names), make

    def __getitem__(self, name: str) -> Variable:
        if name not in self._names:
            raise KeyError(name)
        return self._make(name)

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)
