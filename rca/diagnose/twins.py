"""Candidates that the data cannot tell from a root."""

from collections.abc import Sequence

import networkx as nx
import numpy as np

from rca.diagnose.mechanisms import firm_links
from rca.diagnose.sharpen import blamed, label
from rca.diagnose.space import machines_of
from rca.diagnose.trace import Root
from rca.model.graph import CausalGraph
from rca.model.result import Candidate
from rca.model.table import UnitTable

_COPY = 0.98


def twins(table: UnitTable, graph: CausalGraph, roots: Sequence[Root]) -> tuple[Candidate, ...]:
    """`roots` are the ways in which one cause was reached."""
    root = roots[0]
    links = nx.DiGraph([(edge.cause, edge.effect) for edge in firm_links(table, graph)])
    links.add_nodes_from(root.path)
    # Rivals that the graph puts before or after the root are the same story, told from another point.
    related = {*root.path, *nx.descendants(links, root.column.node)}
    related |= {node for on_path in root.path for node in nx.ancestors(links, on_path) if root.timing.onset}
    found = [*_copies(table, root), *root.coincident]
    for lead in (lead for one in roots for lead in one.term.rivals):
        rival, own = blamed(table, lead.probe), root.candidate
        same_machine = rival.factor == "machine" and (rival.step, rival.machine) == (own.step, own.machine)
        # A pair of labels is named after its first, though the rival may be the root itself with that condition.
        other = lead.probe.track.other
        narrower = other is not None and label(other, lead.probe.scope % len(other.levels)) == own
        if (rival.node not in related or root.column.levels) and not same_machine and not narrower:
            found.append(rival)
    named = {(c.node, c.level, c.machine if c.factor == "machine" else None): c for c in found[::-1]}
    return tuple(
        sorted((c for c in named.values() if c not in (root.candidate, root.term.only_with)), key=lambda c: c.node)
    )


def _copies(table: UnitTable, root: Root) -> list[Candidate]:
    column, own = root.column, root.candidate
    if column.levels:
        return []
    machine, names = machines_of(table, column)
    rows = np.flatnonzero(~np.isnan(column.values) & ((machine == names.index(own.machine)) if own.machine else True))
    rows = rows[:: len(rows) // 3000 + 1]
    copies = []
    for other in table.columns:
        if (
            other.summary == column.summary
            and other.node != column.node
            and not other.levels
            and other.origin != "given"
        ):
            both = rows[~np.isnan((values := other.values)[rows])]
            if len(both) >= max(0.5 * len(rows), 10):
                # From one unit to the next as well: any two signals that made the same large jump correlate.
                pair = np.array([column.values[both], values[both]], np.float64)
                if all(np.ptp(v, axis=1).all() and abs(np.corrcoef(v).min()) > _COPY for v in (pair, np.diff(pair))):
                    step = None if other.origin == "ambient" else other.step
                    copies.append(
                        Candidate(step=step, machine=own.machine if step == own.step else None, factor=other.factor)
                    )
    return copies
