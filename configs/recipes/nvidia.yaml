# As the model's authors run it.
all:
  sampler: ab2
  noise: numpy
  guidance-threshold: 0
  empty-negative: zeros
txt2img:
  guidance-scale: 4
  negative-prompt: ""
video2world:
  guidance-scale: 7
  negative-prompt: >-
    Low-grade footage that is blurred, grainy and dimly lit, with blocky compression and dull or
    garish colour. The picture freezes, flickers and shakes, cuts abruptly, and shows warped objects
    that move in jerky, physically impossible ways, like cheap computer graphics.
  rope-fps: false # the weights were trained without it
  context-latents: mean
  fit: crop
