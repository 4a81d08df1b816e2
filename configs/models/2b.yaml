txt2img:
  repo: nvidia/Cosmos-Predict2-2B-Text2Image
  alias: cosmos-predict2-2b-text2image
  settings: {resolution: 1024}
video2world:
  repo: nvidia/Cosmos-Predict2-2B-Video2World
  alias: cosmos-predict2-2b-video2world
  settings: {resolution: 720, fps: 16, chunk-frames: 93, image-model: 2b}
