title: Cosmos-Predict2
licence: NVIDIA Open Model License
guardrails: true
tasks: [txt2img, video2world, text2world]
keys: [image-model, image-width, image-height, image-guidance-scale, image-negative-prompt,
  empty-negative, final-sigmas-type, sigma-data, sigma-conditioning, rope-fps, text-encoder, attention]
unguided: 0

# The sizes that NVIDIA trained on, as [width, height], by resolution and aspect.
sizes:
  1024: {"1:1": [1024, 1024], "4:3": [1168, 880], "3:4": [880, 1168], "16:9": [1360, 768], "9:16": [768, 1360]}
  720: {"1:1": [960, 960], "4:3": [960, 704], "3:4": [704, 960], "16:9": [1280, 704], "9:16": [704, 1280]}
  480: {"1:1": [480, 480], "4:3": [640, 480], "3:4": [480, 640], "16:9": [768, 432], "9:16": [432, 768]}
  # The demo model was trained on the first of these alone.
  64: {"1:1": [64, 64], "4:3": [80, 64], "3:4": [64, 80], "16:9": [112, 64], "9:16": [64, 112]}

defaults:
  all: {model: 2b, recipe: nvidia, sigma-max: 80, sigma-min: 0.002, final-sigmas-type: sigma_min}
  txt2img: {resolution: 1024}
  video2world: {resolution: 720, chunk-frames: 93, fps: 16, sigma-conditioning: 0.0001}

recipes:
  nvidia: # as the model's authors run it
    all: {sampler: ab2, noise: numpy, guidance-threshold: 0, empty-negative: zeros}
    txt2img: {guidance-scale: 4, negative-prompt: ""}
    video2world:
      guidance-scale: 7
      negative-prompt: >-
        Low-grade footage that is blurred, grainy and dimly lit, with blocky compression and dull or
        garish colour. The picture freezes, flickers and shakes, cuts abruptly, and shows warped objects
        that move in jerky, physically impossible ways, like cheap computer graphics.
      rope-fps: false # the weights were trained without it
      context-latents: mean
      fit: crop
  diffusers: # as its pipelines run it, with a CPU generator
    all: {sampler: euler, noise: torch, guidance-scale: 7, guidance-threshold: 1, negative-prompt: "", empty-negative: encode}
    video2world: {rope-fps: true, context-latents: sample, fit: stretch}

models:
  2b:
    txt2img:
      repo: nvidia/Cosmos-Predict2-2B-Text2Image
      gated: true
      alias: cosmos-predict2-2b-text2image
    video2world:
      repo: nvidia/Cosmos-Predict2-2B-Video2World
      gated: true
      alias: cosmos-predict2-2b-video2world
      settings: {resolution: 720, fps: 16, chunk-frames: 93, image-model: 2b}
  14b:
    txt2img:
      repo: nvidia/Cosmos-Predict2-14B-Text2Image
      gated: true
      alias: cosmos-predict2-14b-text2image
    video2world:
      repo: nvidia/Cosmos-Predict2-14B-Video2World
      gated: true
      alias: cosmos-predict2-14b-video2world
      settings: {resolution: 720, fps: 16, chunk-frames: 93, image-model: 14b}

  # The repository of 0.6B has no diffusers layout, so the other parts are those of 2B.
  0.6b:
    txt2img:
      repo: nvidia/Cosmos-Predict2-2B-Text2Image
      gated: true
      transformer: {repo: nvidia/Cosmos-Predict2-0.6B-Text2Image, file: model.pt}
  0.6b-distilled:
    txt2img:
      repo: nvidia/Cosmos-Predict2-2B-Text2Image
      gated: true
      transformer: {repo: nvidia/Cosmos-Predict2-0.6B-Text2Image, file: model_distilled.pt}
      settings: {sampler: renoise, schedule: fixed, sigmas: [80, 3.6, 1.5574, 0.684], steps: 4, guidance-scale: 0}

  2b-720p-10fps:
    video2world:
      repo: nvidia/Cosmos-Predict2-2B-Video2World
      gated: true
      transformer: {file: model-720p-10fps.pt}
      settings: {resolution: 720, fps: 10, chunk-frames: 61, image-model: 2b}
  2b-480p-16fps:
    video2world:
      repo: nvidia/Cosmos-Predict2-2B-Video2World
      gated: true
      transformer: {file: model-480p-16fps.pt}
      settings: {resolution: 480, fps: 16, chunk-frames: 93, image-model: 2b}
  2b-480p-10fps:
    video2world:
      repo: nvidia/Cosmos-Predict2-2B-Video2World
      gated: true
      transformer: {file: model-480p-10fps.pt}
      settings: {resolution: 480, fps: 10, chunk-frames: 61, image-model: 2b}
  14b-720p-10fps:
    video2world:
      repo: nvidia/Cosmos-Predict2-14B-Video2World
      gated: true
      transformer: {file: model-720p-10fps.pt}
      settings: {resolution: 720, fps: 10, chunk-frames: 61, image-model: 14b}
  14b-480p-16fps:
    video2world:
      repo: nvidia/Cosmos-Predict2-14B-Video2World
      gated: true
      transformer: {file: model-480p-16fps.pt}
      settings: {resolution: 480, fps: 16, chunk-frames: 93, image-model: 14b}
  14b-480p-10fps:
    video2world:
      repo: nvidia/Cosmos-Predict2-14B-Video2World
      gated: true
      transformer: {file: model-480p-10fps.pt}
      settings: {resolution: 480, fps: 10, chunk-frames: 61, image-model: 14b}

  # Trained further with sparse attention.
  2b-natten:
    video2world:
      repo: nvidia/Cosmos-Predict2-2B-Video2World
      gated: true
      transformer: {file: model-720p-16fps-natten.pt}
      settings: {resolution: 720, fps: 16, chunk-frames: 93, image-model: 2b, attention: natten}
  2b-natten-10fps:
    video2world:
      repo: nvidia/Cosmos-Predict2-2B-Video2World
      gated: true
      transformer: {file: model-720p-10fps-natten.pt}
      settings: {resolution: 720, fps: 10, chunk-frames: 61, image-model: 2b, attention: natten}
  14b-natten:
    video2world:
      repo: nvidia/Cosmos-Predict2-14B-Video2World
      gated: true
      transformer: {file: model-720p-16fps-natten.pt}
      settings: {resolution: 720, fps: 16, chunk-frames: 93, image-model: 14b, attention: natten}
  14b-natten-10fps:
    video2world:
      repo: nvidia/Cosmos-Predict2-14B-Video2World
      gated: true
      transformer: {file: model-720p-10fps-natten.pt}
      settings: {resolution: 720, fps: 10, chunk-frames: 61, image-model: 14b, attention: natten}

  # 14B, trained further on the episodes of one robot each.
  gr00t-dreams-gr1:
    video2world:
      repo: nvidia/Cosmos-Predict2-14B-Video2World
      gated: true
      transformer: {repo: nvidia/Cosmos-Predict2-14B-Sample-GR00T-Dreams-GR1, file: model-480p-16fps.pt}
      settings: {resolution: 480, fps: 16, chunk-frames: 93, image-model: 14b, prompt-prefix: "The robot arm is performing a task. "}
  gr00t-dreams-droid:
    video2world:
      repo: nvidia/Cosmos-Predict2-14B-Video2World
      gated: true
      transformer: {repo: nvidia/Cosmos-Predict2-14B-Sample-GR00T-Dreams-DROID, file: model-480p-16fps.pt}
      settings: {resolution: 480, fps: 16, chunk-frames: 93, image-model: 14b, prompt-prefix: "The robot arm is performing a task. "}

  # The miniature that is built in. It is not one of NVIDIA's models.
  demo:
    txt2img:
      built-in: true
      world: &world >-
        a red, green, blue or yellow circle, square or triangle, which is still or moving left, right, up or down
      settings: {resolution: 64, aspect: "1:1", guidance-scale: 2, negative-prompt: ""}
    video2world:
      built-in: true
      world: *world
      settings: {resolution: 64, aspect: "1:1", guidance-scale: 2, negative-prompt: "", fps: 24, chunk-frames: 17}
