title: Cosmos 3
licence: OpenMDW-1.1
tasks: [txt2img, video2world, text2world, action, transfer]
keys: [omit-duration, omit-resolution, refine, refine-url, refine-model, refined-prompt, bare-negative]
unguided: 1

# The sizes that NVIDIA trained on, as [width, height], by resolution and aspect.
sizes:
  256: {"1:1": [256, 256], "4:3": [320, 256], "3:4": [256, 320], "16:9": [320, 192], "9:16": [192, 320]}
  480: {"1:1": [640, 640], "4:3": [736, 544], "3:4": [544, 736], "16:9": [832, 480], "9:16": [480, 832]}
  704: {"1:1": [960, 960], "4:3": [1088, 832], "3:4": [832, 1088], "16:9": [1280, 704], "9:16": [704, 1280]}
  720: {"1:1": [960, 960], "4:3": [1104, 832], "3:4": [832, 1104], "16:9": [1280, 720], "9:16": [720, 1280]}
  768: {"1:1": [1024, 1024], "4:3": [1184, 880], "3:4": [880, 1184], "16:9": [1360, 768], "9:16": [768, 1360]}

defaults:
  all:
    model: cosmos3-nano
    recipe: nvidia
    resolution: 720
    max-sequence-length: 4096 # what memory is planned for; it grows for a longer prompt
    sampler: unipc
    whole-timesteps: true
    guidance-scale: 6
    guidance-threshold: 1
    negative-prompt: ""
  # NVIDIA advises up to 200 frames at once at 720p.
  video2world: {num-frames: 189, chunk-frames: 201, fps: 24, context-latents: mean, fit: crop}
  action: {horizon: 16, view-point: ego_view, resample: false}
  transfer: {cond-frames: 1, control-guidance: 1, edge-threshold: medium, blur-strength: medium, ordered-blur: true, depth-values: auto}

recipes:
  nvidia: # as cosmos-framework runs it; a clip's negative prompt is the checkpoint's own
    all: {schedule: flow-nvidia, flow-shift: 10, noise: numpy, reseed: true}
    txt2img: {steps: 50, guidance-scale: 4, flow-shift: 3, aspect: "1:1"}
    action: {steps: 30, guidance-scale: 1, flow-shift: 10, resolution: 256}
    transfer: {chunk-frames: 93, whole-chunks: true, name-controls: true}
    # For one control alone.
    transfer edge: &outlines {guidance-scale: 3, control-guidance: 1.5}
    transfer blur: *outlines
    transfer depth: *outlines
    transfer seg: {guidance-scale: 3, control-guidance: 2}
    transfer wsm: {guidance-scale: 1, control-guidance: 3, chunk-frames: 101, fps: 10}
  diffusers: # as its pipelines run it, with a CPU generator; the checkpoint's scheduler gives the levels
    all: {schedule: flow-unipc, flow-shift: 1, noise: torch}
    video2world video: {fit: stretch} # but a picture is cropped
    action: {resolution: 480, fit: stretch}
    transfer: {resample: false, fit: stretch}

models:
  cosmos3-edge:
    txt2img:
      repo: nvidia/Cosmos3-Edge
      alias: nvidia/Cosmos3-Edge
      config: &edge {hidden_act: relu2} # the others have SwiGLU
      settings: {resolution: 480}
    video2world:
      repo: nvidia/Cosmos3-Edge
      alias: nvidia/Cosmos3-Edge
      config: *edge
      lacks: [transfer, video]
      settings: {resolution: 480, num-frames: 121, chunk-frames: 149, cond-frames: 1}
      recipes:
        nvidia: {steps: 20, flow-shift: 12} # as on its model card, for the weights of August 2026
  cosmos3-nano:
    txt2img: &nano {repo: nvidia/Cosmos3-Nano}
    video2world: *nano
  cosmos3-super:
    txt2img: &super {repo: nvidia/Cosmos3-Super}
    video2world: *super
  cosmos3-super-text2image:
    txt2img: {repo: nvidia/Cosmos3-Super-Text2Image}
  cosmos3-super-image2video:
    video2world:
      repo: nvidia/Cosmos3-Super-Image2Video
      alias: nvidia/Cosmos3-Super-Image2Video
      lacks: &all-but-images [text2world, action, transfer, video]
      settings: {cond-frames: 1}
  cosmos3-super-text2image-4step:
    txt2img:
      repo: nvidia/Cosmos3-Super-Text2Image-4Step
      alias: nvidia/Cosmos3-Super-Text2Image-4Step
      settings: {resolution: 768, steps: 4, guidance-scale: 1}
  cosmos3-super-image2video-4step:
    video2world:
      repo: nvidia/Cosmos3-Super-Image2Video-4Step
      alias: nvidia/Cosmos3-Super-Image2Video-4Step
      lacks: *all-but-images
      settings: {resolution: 480, cond-frames: 1, steps: 4, guidance-scale: 1}

# The keys of a structured prompt, for --refine to fill in.
prompt-keys:
  txt2img: >-
    subjects [{description, appearance_details, relationship, location, relative_size, orientation, pose, clothing,
    expression, gender, age, skin_tone_and_texture, facial_features, number_of_subjects, number_of_arms, number_of_legs,
    number_of_hands, number_of_fingers}], subject_details {}, background_setting, lighting {conditions, direction,
    shadows, illumination_effect}, aesthetics {composition, color_scheme, mood_atmosphere, patterns}, cinematography
    {framing, camera_angle, depth_of_field, focus, lens_focal_length}, style_medium, artistic_style, context,
    text_and_signage_elements [{text, category, appearance, spatial, context}], quadrant_scan {top_left, top_right,
    bottom_left, bottom_right, absolute_center}, comprehensive_t2i_caption
  video2world: >-
    subjects [{description, appearance_details, relationship, location, relative_size, orientation, pose, action,
    state_changes, clothing, expression, gender, age, skin_tone_and_texture, facial_features, number_of_subjects,
    number_of_arms, number_of_legs}], background_setting, lighting {conditions, direction, shadows, illumination_effect},
    aesthetics {composition, color_scheme, mood_atmosphere, patterns}, cinematography {camera_motion, framing, camera_angle,
    depth_of_field, focus, lens_focal_length}, style_medium, artistic_style, context, actions [{time, description}],
    text_and_signage_elements [{text, category, appearance, spatial_temporal, context}], segments [{segment_index,
    time_range, description, key_changes, camera}], transitions [], temporal_caption, audio_description
