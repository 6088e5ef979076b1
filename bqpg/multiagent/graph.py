"""Who talks to whom. Agents are numbered in the task's own order, from 0."""

import re
from collections.abc import Sequence
from itertools import combinations

from bqpg.errors import require

Edge = tuple[int, int]  # the end whose sign is +1, then the end whose sign is −1


def listed_edges(graph: str) -> list[Edge]:
    """Read edges such as "0-1 1-2". A ring and a complete graph list none."""
    if graph.strip().lower() in ("ring", "complete"):
        return []
    pairs = [re.fullmatch(r"(\d{1,9})-(\d{1,9})", word) for word in graph.replace(",", " ").split()]
    require(
        pairs and all(pairs),
        f"--graph must be ring, complete, or edges such as '0-1 1-2'; got {graph!r}.",
    )
    edges = [(int(pair[1]), int(pair[2])) for pair in pairs if pair]
    seen: set[frozenset[int]] = set()
    for first, second in edges:
        require(first != second, f"--graph has a self-loop, {first}-{second}.")
        require({first, second} not in seen, f"--graph has the edge {first}-{second} twice.")
        seen.add(frozenset((first, second)))
    return edges


def edges_for(graph: str, names: Sequence[str]) -> list[Edge]:
    """Return the edges of a connected graph on these agents."""
    count, kind = len(names), graph.strip().lower()
    if kind == "complete" or (kind == "ring" and count <= 2):
        return list(combinations(range(count), 2))
    if kind == "ring":
        return [(agent, (agent + 1) % count) for agent in range(count)]

    from scipy.cluster.hierarchy import DisjointSet

    edges, groups = listed_edges(graph), DisjointSet(range(count))
    for edge in edges:
        require(
            max(edge) < count,
            f"--graph names agent {max(edge)}, and this task's agents are 0 to {count - 1}.",
        )
        groups.merge(*edge)
    apart = [f"{i} ({name})" for i, name in enumerate(names) if not groups.connected(0, i)]
    require(not apart, f"--graph is disconnected: no path from agent 0 to {', '.join(apart)}.")
    return edges
