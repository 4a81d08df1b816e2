# What holds unless a family, a recipe, a model, a config file or a flag says otherwise.
all:
  model: 2b
  max-sequence-length: 512
  aspect: auto
  steps: 35
  seed: 0
  count: 1
  strength: 0.6
  sigma-data: 1
  rho: 7
  quantize: none
  strict-lora: true
  device: auto
  precision: auto
  ws: true
video2world:
  cond-frames: 5
  resample: true
  as-displayed: true
