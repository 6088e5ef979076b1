<!-- A four-legged walker. Each leg lies along its own x axis, with a hip that swings and a knee that lifts. -->
<mujoco model="ant behind a wall">
  <option timestep="0.01" integrator="implicitfast">
    <!-- Without warm starts the next state depends on positions, velocities and controls alone. -->
    <flag warmstart="disable" island="disable" sensor="disable"/>
  </option>
  <default>
    <geom type="capsule" size="0.08" density="50" contype="1" conaffinity="0" rgba="0.85 0.3 0.1 1"/>
    <joint armature="0.5" damping="4"/>
    <motor gear="40" ctrlrange="-1 1"/>
    <default class="hip">
      <joint axis="0 0 1" range="-30 30"/>
    </default>
    <default class="knee">
      <joint axis="0 1 0" range="-20 20"/>
    </default>
    <default class="wall">
      <geom type="box" contype="0" conaffinity="1" rgba="0.35 0.35 0.4 1"/>
    </default>
  </default>
  <worldbody>
    <light pos="7 0 20" directional="true"/>
    <geom name="floor" type="plane" pos="7 0 0" size="30 20 1" contype="0" conaffinity="1" rgba="0.9 0.9 0.85 1"/>
    <geom name="wall" class="wall" pos="5 0 1.5" size="0.15 2 1.5"/>
    <geom name="wall_left" class="wall" pos="4.5 1.85 1.5" size="0.5 0.15 1.5"/>
    <geom name="wall_right" class="wall" pos="4.5 -1.85 1.5" size="0.5 0.15 1.5"/>
    <site name="goal" pos="15 0 0.25" size="0.25" rgba="0.1 0.7 0.2 1"/>
    <body name="torso" pos="0 0 0.65">
      <freejoint/>
      <geom name="torso" type="sphere" size="0.25"/>
      <body name="front_left" euler="0 0 45">
        <geom fromto="0 0 0 0.28 0 0"/>
        <body pos="0.28 0 0">
          <joint name="front_left_hip" class="hip"/>
          <geom fromto="0 0 0 0.28 0 0"/>
          <body pos="0.28 0 0" euler="0 50 0">
            <joint name="front_left_knee" class="knee"/>
            <geom fromto="0 0 0 0.56 0 0"/>
          </body>
        </body>
      </body>
      <body name="back_left" euler="0 0 135">
        <geom fromto="0 0 0 0.28 0 0"/>
        <body pos="0.28 0 0">
          <joint name="back_left_hip" class="hip"/>
          <geom fromto="0 0 0 0.28 0 0"/>
          <body pos="0.28 0 0" euler="0 50 0">
            <joint name="back_left_knee" class="knee"/>
            <geom fromto="0 0 0 0.56 0 0"/>
          </body>
        </body>
      </body>
      <body name="back_right" euler="0 0 225">
        <geom fromto="0 0 0 0.28 0 0"/>
        <body pos="0.28 0 0">
          <joint name="back_right_hip" class="hip"/>
          <geom fromto="0 0 0 0.28 0 0"/>
          <body pos="0.28 0 0" euler="0 50 0">
            <joint name="back_right_knee" class="knee"/>
            <geom fromto="0 0 0 0.56 0 0"/>
          </body>
        </body>
      </body>
      <body name="front_right" euler="0 0 315">
        <geom fromto="0 0 0 0.28 0 0"/>
        <body pos="0.28 0 0">
          <joint name="front_right_hip" class="hip"/>
          <geom fromto="0 0 0 0.28 0 0"/>
          <body pos="0.28 0 0" euler="0 50 0">
            <joint name="front_right_knee" class="knee"/>
            <geom fromto="0 0 0 0.56 0 0"/>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <motor joint="front_left_hip"/>
    <motor joint="front_left_knee"/>
    <motor joint="back_left_hip"/>
    <motor joint="back_left_knee"/>
    <motor joint="back_right_hip"/>
    <motor joint="back_right_knee"/>
    <motor joint="front_right_hip"/>
    <motor joint="front_right_knee"/>
  </actuator>
</mujoco>
