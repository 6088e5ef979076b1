"""Settings of the `tuned` preset that are off in the ablation and search studies.

Those studies' committed runs lack them, and their commands must still make that data.
"""

from typing import Any

LEFT_OFF: dict[str, Any] = {"anchor_policy": False, "max_input_gain": None}
