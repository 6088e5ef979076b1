"""Each setting names the part that reads it, so it is known which settings a run uses."""

from collections.abc import Callable, Set
from dataclasses import dataclass, replace
from typing import Any

# What the settings alone cannot tell of a run: "own NAME" for each part that the user passed, and
# whatever its learner has found out about the task, such as "discrete actions".
Facts = Set[str]


@dataclass(frozen=True)
class Reader:
    """A part of a run. `title` heads its flags in the help.

    Each condition is a test of (settings, facts) that holds if the run has this part, with what to
    tell the user if it does not.
    """

    title: str
    conditions: tuple[tuple[Callable[[Any, Facts], bool], str], ...] = ()

    def only_if(
        self, test: Callable[[Any], object], otherwise: str, or_own: tuple[str, ...] = ()
    ) -> Reader:
        """Return the piece of this part that runs only if its settings pass `test`.

        It also runs if the user passes a part named in `or_own`, which may read what it makes.
        """

        def holds(settings: Any, facts: Facts) -> bool:
            return bool(test(settings)) or any(f"own {name}" in facts for name in or_own)

        return self.narrowed(holds, otherwise)

    def unless(self, fact: str, reason: str) -> Reader:
        """Return the piece of this part that does not run when `fact` holds."""
        return self.narrowed(lambda settings, facts: fact not in facts, reason)

    def titled(self, title: str) -> Reader:
        """Return the same part, under another heading in the help."""
        return replace(self, title=title)

    def why_absent(self, settings: Any, facts: Facts) -> str | None:
        """Return why a run does not have this part, or None if it does."""
        return next((reason for test, reason in self.conditions if not test(settings, facts)), None)

    def narrowed(self, test: Callable[[Any, Facts], bool], reason: str) -> Reader:
        """Return the piece of this part that runs only if `test(settings, facts)` holds."""
        return replace(self, conditions=(*self.conditions, (test, reason)))
