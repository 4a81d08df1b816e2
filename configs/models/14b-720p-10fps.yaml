video2world:
  repo: nvidia/Cosmos-Predict2-14B-Video2World
  transformer: {repo: nvidia/Cosmos-Predict2-14B-Video2World, file: model-720p-10fps.pt}
  settings: {resolution: 720, fps: 10, chunk-frames: 61, image-model: 14b}
