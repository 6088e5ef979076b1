"""Settings of the `tuned` preset that are off in the search study.

That study's committed runs lack them, and its command must still make that data.
"""

from typing import Any

LEFT_OFF: dict[str, Any] = {"anchor_policy": False, "max_input_gain": None}
