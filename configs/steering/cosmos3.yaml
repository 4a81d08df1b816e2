# What steers Cosmos 3's clips in gen action and gen transfer.

# The kinds of control video, in the order in which the model reads them. Some can be computed from a plain video.
controls:
  - {kind: edge, computed: true}
  - {kind: blur, computed: true}
  - {kind: depth}
  - {kind: seg}
  - {kind: wsm}

# The kinds of agent: the number of each in the checkpoint, and the values in one of its actions.
# Without a width, the data set decides it.
domains:
  av: {id: 1, width: 9}
  camera_pose: {id: 2, width: 9}
  hand_pose: {id: 3, width: 57}
  pusht: {id: 4, width: 2}
  libero: {id: 5}
  umi: {id: 6, width: 10, stats-width: 20} # NVIDIA's statistics are of two arms, and the first is used
  bridge_orig_lerobot: {id: 7, width: 10}
  droid_lerobot: &franka {id: 8, width: 10}
  robomind-franka: *franka
  embodiment_b: &galbot {id: 9, width: 30}
  galbot: *galbot
  robomind-franka-dual: {id: 12, width: 20}
  robomind-ur: {id: 13, width: 10}
  agibotworld: &agibot {id: 15, width: 29}
  agibot_gear_gripper: *agibot
  agibot_gear_gripper_ext: *agibot
  embodiment_c_gripper: *agibot
  embodiment_c_gripper_ext: *agibot
  geniesim3_g2a: *agibot
  xdof_yam: &yam {id: 16, width: 20}
  molmoact2_yam: *yam
  abc_yam: *yam
  robotwin: &aloha {id: 17, width: 14}
  robodojo: *aloha
  fractal: {id: 20, width: 10}
  drawanything: {id: 21, width: 3}
  behavior1k_lerobot: {id: 22, width: 23}
  maniparena: {id: 23, width: 20}
  webhumanaction_body: {id: 24, width: 57}
  so101-molmo-midtrain-15hz: {id: 25, width: 10}
  so100-molmo-midtrain-15hz: {id: 26, width: 10}
  so101-bimanual-midtrain-conditional: {id: 27, width: 20}
  geniesim3_g2a_joint: {id: 28, width: 16}
  maniparena_mobile: {id: 29, width: 29}
  robocasa: {id: 30}
  webhumanaction_hand: {id: 31, width: 48}

# These sentences are part of the input that the model was trained on.
view-points:
  ego_view: This video is captured from a first-person perspective looking at the scene.
  third_person_view: This video is captured from a third-person perspective looking towards the agent from the front.
  wrist_view: This video is captured from a wrist-mounted camera.
  concat_view: This video contains concatenated views from multiple camera perspectives.
  top_down_2d_view: This video is captured from a top-down view of a flat 2D scene.
  video_game_view: This video is captured from an in-game camera perspective in a virtual environment.
