"""`bqpg evaluate`: play a run's latest policy."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bqpg.errors import require
from bqpg.settings import Settings, setting
from bqpg.settings.flags import Parser

GROUP = "evaluation"


@dataclass(frozen=True, init=False)
class Options(Settings):
    episodes: int = setting(10, "episodes to play", GROUP, ge=1, le=100_000)
    deterministic: bool = setting(True, "take the likeliest action; False samples one", GROUP)
    seed: int | None = setting(None, "seeds the episodes; by default, the run's", GROUP, ge=0)
    json: bool = setting(False, "print one JSON object", GROUP)
    video: bool = setting(False, "film the first episode to DIR/video.mp4", GROUP)
    render: bool = setting(False, "show the episodes in a window", GROUP)

    def check(self) -> None:
        require(not (self.video and self.render), "choose one of --video and --render.")

    def applied_to(self, folder: Path, parts: Mapping[str, Any]) -> dict[str, Any]:
        from bqpg.runs.evaluation import evaluate_run

        names = ("episodes", "deterministic", "seed", "video", "render")
        return evaluate_run(folder, parts, **{name: getattr(self, name) for name in names})


def main(words: Sequence[str]) -> None:
    parser = Parser("bqpg evaluate", "Play a run's latest policy, with its statistics frozen.")
    parser.add_argument("folder", metavar="DIR", type=Path, help="a run folder")
    parser.add_settings(Options)
    typed = vars(parser.parse(words))
    folder = typed.pop("folder")
    options = Options(**typed)
    result = options.applied_to(folder, {})
    if options.json:
        print(json.dumps(result))
        return
    print(
        "Return: {return_mean:.1f} ± {return_std:.1f} over {episodes} episodes "
        "of {length_mean:.0f} steps on average".format(**result)
    )
    if options.video:
        print(f"Video: {result['video']}")
