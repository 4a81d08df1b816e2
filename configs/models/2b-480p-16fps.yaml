video2world:
  repo: nvidia/Cosmos-Predict2-2B-Video2World
  transformer: {repo: nvidia/Cosmos-Predict2-2B-Video2World, file: model-480p-16fps.pt}
  settings: {resolution: 480, fps: 16, chunk-frames: 93, image-model: 2b}
