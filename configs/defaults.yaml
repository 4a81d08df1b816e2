# What holds unless a recipe, a model, a config file or a flag says otherwise.
all:
  model: 2b
  recipe: nvidia
  max-sequence-length: 512
  aspect: "16:9"
  steps: 35
  seed: 0
  count: 1
  sigma-max: 80
  sigma-min: 0.002
  sigma-data: 1
  rho: 7
  final-sigmas-type: sigma_min
  quantize: none
  strict-lora: true
  device: auto
  precision: auto
  ws: true
txt2img:
  resolution: 1024
video2world:
  resolution: 720
  chunk-frames: 93
  fps: 16
  cond-frames: 5
  sigma-conditioning: 0.0001
