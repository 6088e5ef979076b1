"""Walker2d as the authors' MuJoCo 2.0 simulated it: v2's model, with lighter limbs.

MuJoCo then gave a capsule the mass of a cylinder that is half a radius longer at each end, as the
published masses of Hopper-v2 show. We take that cylinder's inertia too. Today's exact masses are
2% to 8% larger.
"""

import math
from typing import Any

import gymnasium
import mujoco
from gymnasium.envs.mujoco.walker2d_v4 import Walker2dEnv

ID = "OldWalker2d-v0"
DENSITY = 1000.0


class OldWalker(Walker2dEnv):
    """Walker2d-v4, which has v2's model file and rewards. Each of its bodies is one capsule."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        model = self.model
        radius, half_length = model.geom_size[model.body_geomadr[1:], :2].T
        length = 2 * half_length + radius
        mass = DENSITY * math.pi * radius**2 * length
        model.body_mass[1:] = mass
        model.body_inertia[1:, :2] = (mass * (3 * radius**2 + length**2) / 12)[:, None]
        model.body_inertia[1:, 2] = mass * radius**2 / 2
        mujoco.mj_setConst(model, self.data)


gymnasium.register(ID, OldWalker, max_episode_steps=1000)
