"""A plant's analysis, with its nodes as users name them."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from rca import pipeline
from rca.config.shape import parse_duration
from rca.model.analysis import Analysis
from rca.model.errors import ConfigError, did_you_mean
from rca.model.graph import CausalGraph
from rca.model.plant import Plant
from rca.model.request import Request
from rca.model.result import Finding
from rca.model.table import Column, Response, UnitTable
from rca.report.names import listed


@dataclass(frozen=True)
class Survey:
    plant: Plant
    analysis: Analysis

    @classmethod
    def of(cls, plant: Plant, request: Request | None = None, progress: pipeline.Progress = lambda _: None) -> "Survey":
        """Loads what is new, and reads the stored analysis or makes one. It serves any number of questions."""
        pipeline.ingest(plant, progress)
        return cls(plant, pipeline.analysis_of(plant, request or Request(), progress))

    @property
    def table(self) -> UnitTable:
        return self.analysis.table

    @property
    def graph(self) -> CausalGraph:
        return self.analysis.graph

    @cached_property
    def columns(self) -> dict[str, Column]:
        return {node: self.table.column(node) for node in self.table.nodes}

    @cached_property
    def responses(self) -> dict[str, Response]:
        return {response.name: response for response in self.table.responses}

    @property
    def outcomes(self) -> list[str]:
        return list(self.responses)

    @cached_property
    def findings(self) -> dict[str | None, tuple[Finding, ...]]:
        """By outcome, in order of rank."""
        return {one.diagnosis.name: one.diagnosis.findings for one in self.analysis.explained}

    def causes(self, outcome: str | None = None) -> list[Finding]:
        """Of that outcome, or else of all."""
        own = (findings for name, findings in self.findings.items() if outcome in (None, name))
        return [finding for findings in own for finding in findings if finding.verdict == "cause"]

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
        if name in self.plant.knowledge.hidden:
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
        if node not in self.outcomes and self.columns[node].levels:
            raise ConfigError(f"'{node}' holds labels, so it has no mean to change. Ask about an outcome or a number.")
        return node

    def setting(self, node: str, value: str | float) -> str | float:
        """A wait, or the time since an event, may be given as it is printed: `2h` as well as 7200."""
        is_duration = node in self.columns and self.columns[node].is_duration
        span = parse_duration(value) if is_duration and isinstance(value, str) else None
        return value if span is None else span.total_seconds()

    def doubts(self, nodes: Iterable[str], outcome: str) -> tuple[str, ...]:
        """What the graph leaves open about the causes of these nodes."""
        notes = []
        for node in nodes:
            if others := sorted(self.graph.unsettled.get(node, ())):
                notes.append(
                    f"{node} is linked with {listed(others, 12)} in a direction that the data do not settle, so the "
                    "interval covers both. Declare the direction under knowledge.causes."
                )
            if (outcome, node) in self.graph.feedback:
                notes.append(f"{node} reacts to {outcome}, so this compares times at which both had the same past.")
            for edge in self.graph.edges:
                if edge.effect == node and edge.cause != outcome and not self.graph.dag.has_edge(edge.cause, node):
                    notes.append(f"{edge.cause} feeds back on {node}, which this answer does not allow for.")
        return tuple(notes)
