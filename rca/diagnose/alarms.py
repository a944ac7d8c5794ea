"""What set off an alarm that fires too seldom to be counted: the first odd thing in the time before it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import networkx as nx
import numpy as np

from rca.diagnose.leads import Lead, unique
from rca.diagnose.rare import RARE
from rca.model.arrays import Floats
from rca.model.panel import Panel
from rca.model.series import Readings


@dataclass(frozen=True)
class Firing:
    node: str
    time: float
    usual: bool  # it cleared again, and normal running has had it too


def spells(log: Readings, end: float) -> Floats:
    """(spells, 2): the times in which an alarm was on."""
    on = log.value > 0
    return np.column_stack([log.time[on], np.append(log.time[1:], end)[on]])


def firings(alarms: Mapping[str, Readings], panel: Panel) -> list[Firing]:
    """Each alarm's first in the window, in order of time."""
    found, end = [], float(panel.recordings[-1, 1])
    for node, log in alarms.items():
        on = spells(log, end)
        if len(now := on[on[:, 0] >= panel.since]):
            found.append(Firing(node, float(now[0, 0]), len(now) < len(on) and now[-1, 1] < end - panel.period))
    return sorted(found, key=lambda firing: (firing.time, firing.node))


def triggers(
    fired: Sequence[Firing], leads: Sequence[Lead], declared: "nx.DiGraph[str]", slack: float, alpha: float
) -> list[Lead]:
    """A lead for each alarm, then the other candidates. Time stamps may be out of order by `slack`.

    A lead's p-value is the chance that something so odd would fall so shortly before an alarm.
    """
    serious = [firing for firing in fired if not firing.usual] or list(fired)
    roots, others = list[Lead](), list[Lead]()
    for firing in serious:
        allowed = _ancestors(declared, firing.node)
        taken = {root.node for root in roots}
        scored = [
            (_doubt(lead, firing, serious, slack, allowed), _before(lead, firing, slack))
            for lead in leads
            if lead.earliest <= firing.time + slack and lead.node not in taken
        ]
        scored.sort(key=lambda pair: (pair[0], pair[1].p_value, pair[1].node))
        best = [lead for doubt, lead in scored if doubt == scored[0][0]]
        # What came first may have set off the rest, if chance would not have put it so near.
        close = [lead for lead in best if lead.p_value < RARE] or best[:1]
        if close:
            root = min(close, key=lambda lead: lead.onset)
            sure = scored[0][0] < _SUSPECT
            roots.append(replace(root, p_value=best[0].p_value * len(serious) if sure else 1.0))
        others += [replace(lead, size=-doubt) for doubt, lead in scored]
    roots.sort(key=lambda lead: (lead.p_value >= alpha, lead.p_value >= RARE, lead.onset))
    others.sort(key=lambda lead: (-lead.size, lead.p_value, lead.node))
    return unique([*roots, *(replace(lead, outcome=None) for lead in others)])


_SUSPECT = 4


def _before(lead: Lead, firing: Firing, slack: float) -> Lead:
    chance = min(lead.rate * (abs(firing.time - lead.onset) + slack), 1.0)
    return replace(lead, p_value=chance, outcome=firing.node)


def _doubt(lead: Lead, firing: Firing, fired: Sequence[Firing], slack: float, allowed: set[str] | None) -> int:
    """0 for a lead that fits the alarm in every way; each objection outweighs all those after it."""
    ahead = firing.time - lead.onset
    echo = any(other.time < firing.time and -slack / 2 <= lead.onset - other.time < ahead for other in fired)
    objections = (
        allowed is not None and not allowed & {lead.node, *(node for node, _ in lead.symptoms)},
        _before(lead, firing, slack).p_value >= RARE,
        not lead.telling or (lead.ended is not None and lead.ended - lead.onset < ahead / 2),
        lead.earliest > firing.time or echo,
    )
    return sum(objection << place for place, objection in enumerate(reversed(objections)))


def _ancestors(declared: "nx.DiGraph[str]", alarm: str) -> set[str] | None:
    """What the config's knowledge lets cause the alarm; None if it says nothing of it."""
    if alarm not in declared or not declared.in_degree(alarm):
        return None
    return nx.ancestors(declared, alarm)
