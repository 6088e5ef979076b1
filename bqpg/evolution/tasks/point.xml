<!-- A ball that is pushed along its heading. Top rates are gear / damping: 7.5 m/s and 0.16 rad/s. -->
<mujoco model="point behind a wall">
  <option timestep="0.05" gravity="0 0 0">
    <!-- Without warm starts the next state depends on positions, velocities and controls alone. -->
    <flag warmstart="disable" island="disable" sensor="disable"/>
  </option>
  <default>
    <geom condim="1" solref="0.1 1" solimp="0.99 0.99 0.001"/>
    <motor ctrlrange="-1 1"/>
    <default class="wall">
      <geom type="box" contype="0" conaffinity="1" rgba="0.35 0.35 0.4 1"/>
    </default>
  </default>
  <worldbody>
    <light pos="12 0 30" directional="true"/>
    <geom name="floor" type="plane" pos="12 0 0" size="30 20 1" contype="0" conaffinity="0" rgba="0.9 0.9 0.85 1"/>
    <geom name="wall" class="wall" pos="14 0 2" size="0.25 2 4"/>
    <geom name="wall_left" class="wall" pos="13 1.75 2" size="1 0.25 4"/>
    <geom name="wall_right" class="wall" pos="13 -1.75 2" size="1 0.25 4"/>
    <site name="goal" pos="25 0 0.5" size="0.5" rgba="0.1 0.7 0.2 1"/>
    <body name="ball" pos="0 0 0.5">
      <joint name="x" type="slide" axis="1 0 0" damping="5"/>
      <joint name="y" type="slide" axis="0 1 0" damping="5"/>
      <joint name="heading" type="hinge" axis="0 0 1" damping="1"/>
      <site name="nose" pos="0.5 0 0" size="0.12"/>
      <geom name="ball" type="sphere" size="0.5" mass="1" contype="1" conaffinity="0" rgba="0.85 0.3 0.1 1"/>
    </body>
  </worldbody>
  <actuator>
    <motor name="push" site="nose" gear="37.5 0 0 0 0 0"/>
    <motor name="steer" joint="heading" gear="0.16"/>
  </actuator>
</mujoco>
