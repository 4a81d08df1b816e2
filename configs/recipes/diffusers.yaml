# As the pipelines of diffusers run it, with a CPU generator.
all:
  sampler: euler
  noise: torch
  guidance-scale: 7
  guidance-threshold: 1
  negative-prompt: ""
  empty-negative: encode
video2world:
  rope-fps: true
  context-latents: sample
  fit: stretch
