# The miniature that is built in. It is not one of NVIDIA's models.
txt2img:
  built-in: true
  world: &world >-
    a red, green, blue or yellow circle, square or triangle, which is still or moving left, right, up or down
  settings: {resolution: 64, aspect: "1:1", guidance-scale: 2, negative-prompt: ""}
video2world:
  built-in: true
  world: *world
  settings: {resolution: 64, aspect: "1:1", guidance-scale: 2, negative-prompt: "", fps: 24, chunk-frames: 17}
