"""Communication graphs."""

import pytest

from bqpg.errors import BadInput
from bqpg.multiagent.graph import edges_for


@pytest.mark.parametrize(
    ("graph", "names", "edges"),
    [
        ("ring", "a", []),
        ("ring", "ab", [(0, 1)]),
        ("Ring", "abcd", [(0, 1), (1, 2), (2, 3), (3, 0)]),
        ("complete", "abc", [(0, 1), (0, 2), (1, 2)]),
        ("2-0, 1-2", "abc", [(2, 0), (1, 2)]),
    ],
)
def test_edges(graph, names, edges):
    assert edges_for(graph, names) == edges


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        ("0-1 2-3", r"disconnected: no path from agent 0 to 2 \(c\), 3 \(d\)"),
        ("0-1 1-2", r"disconnected.* 3 \(d\)"),
        ("0-1 1-1", "self-loop, 1-1"),
        ("0-1 1-0", "1-0 twice"),
        ("0-1 1-4", "names agent 4"),
        ("star", "ring, complete, or edges"),
        ("", "ring, complete, or edges"),
    ],
)
def test_bad_graphs_are_refused_by_name(graph, message):
    with pytest.raises(BadInput, match=message):
        edges_for(graph, "abcd")
