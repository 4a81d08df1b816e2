title: Cosmos-Predict2.5
licence: NVIDIA Open Model License
guardrails: true
tasks: [video2world, text2world]
keys: [sigma-conditioning, shared-timestep, text-encoder]
unguided: 0

# The sizes that NVIDIA trained on, as [width, height], by resolution and aspect.
sizes:
  720: {"1:1": [960, 960], "4:3": [960, 704], "3:4": [704, 960], "16:9": [1280, 704], "9:16": [704, 1280]}
  480: {"1:1": [640, 640], "4:3": [640, 480], "3:4": [480, 640], "16:9": [832, 480], "9:16": [480, 832]}

defaults:
  all:
    model: 2.5-2b
    recipe: nvidia
    sampler: unipc
    sigma-max: 200
    sigma-min: 0.01
    guidance-scale: 7
    negative-prompt: >-
      Low-grade footage that is blurred, grainy and dimly lit, with blocky compression and dull or
      garish colour. The picture freezes, flickers and shakes, cuts abruptly, and shows warped objects
      that move in jerky, physically impossible ways, like cheap computer graphics.
  video2world: {resolution: 720, chunk-frames: 93, fps: 16, sigma-conditioning: 0.0001, context-latents: mean}

recipes:
  nvidia: # as the model's authors run the post-trained 2B
    all: {schedule: flow-karras-nvidia, steps: 35, whole-timesteps: true, noise: numpy, guidance-threshold: 0}
    video2world: {fit: crop}
  diffusers: # as its pipeline runs it, with a CPU generator
    all: {schedule: flow-karras, steps: 36, noise: torch, guidance-threshold: 1}
    video2world: {fit: interpolate}

models:
  2.5-2b:
    video2world:
      repo: nvidia/Cosmos-Predict2.5-2B
      revision: diffusers/base/post-trained
      gated: true
  2.5-14b:
    video2world:
      repo: nvidia/Cosmos-Predict2.5-14B
      revision: diffusers/base/post-trained
      gated: true
      recipes: &shifted # as NVIDIA runs every checkpoint but the post-trained 2B
        nvidia: {schedule: flow-nvidia, flow-shift: 5, shared-timestep: true}
  2.5-2b-pretrained:
    video2world:
      repo: nvidia/Cosmos-Predict2.5-2B
      revision: diffusers/base/post-trained
      gated: true
      transformer: {file: base/pre-trained/d20b7120-df3e-4911-919d-db6e08bad31c_ema_bf16.pt}
      recipes: *shifted
  2.5-2b-distilled:
    video2world:
      repo: nvidia/Cosmos-Predict2.5-2B
      revision: diffusers/base/post-trained
      gated: true
      transformer: {file: base/distilled/575edf0f-d973-4c74-b52c-69929a08d0a5_ema_bf16.pt}
      # The levels are NVIDIA's TrigFlow angles, π/2, atan 15, atan 5 and atan 5/3, as flow times.
      settings:
        sampler: renoise-first
        schedule: flow-fixed
        sigmas: [1, 0.9375, 0.8333333333333334, 0.625]
        steps: 4
        guidance-scale: 0
        whole-timesteps: false
