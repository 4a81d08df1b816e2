# Its own repository has no diffusers layout, so the other parts are those of 2B.
txt2img:
  repo: nvidia/Cosmos-Predict2-2B-Text2Image
  transformer: {repo: nvidia/Cosmos-Predict2-0.6B-Text2Image, file: model.pt}
  settings: {resolution: 1024}
