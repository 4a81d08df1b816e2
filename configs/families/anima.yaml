title: Anima
licence: CircleStone Labs Non-Commercial License
derivative: Anima's licence is non-commercial. It derives from Cosmos-Predict2, so NVIDIA's Open Model License applies too
guardrails: true
tasks: [txt2img]
keys: [text-encoder, empty-negative, prompt-weights]
unguided: 1

# Anima takes any size from about 512x512 to 1536x1536. These have the area of each square.
sizes:
  512: {"1:1": [512, 512], "4:3": [592, 448], "3:4": [448, 592], "16:9": [688, 384], "9:16": [384, 688]}
  1024: {"1:1": [1024, 1024], "4:3": [1152, 896], "3:4": [896, 1152], "16:9": [1360, 768], "9:16": [768, 1360]}
  1536: {"1:1": [1536, 1536], "4:3": [1776, 1328], "3:4": [1328, 1776], "16:9": [2048, 1152], "9:16": [1152, 2048]}

defaults:
  all:
    model: anima
    recipe: comfyui
    resolution: 1024
    aspect: "1:1"
    noise: torch
    flow-shift: 3
    guidance-scale: 4
    guidance-threshold: 1
    negative-prompt: ""

recipes:
  comfyui: # with the sampler that the model's card recommends
    all: {sampler: er_sde, schedule: simple, steps: 30, prompt-weights: true, empty-negative: encode, max-sequence-length: 2048}
  diffusers: # as its pipeline runs it, with a CPU generator
    all: {sampler: euler, schedule: flow-linear, steps: 50, empty-negative: zeros, fit: stretch, strength: 0.9}

models:
  anima:
    txt2img:
      repo: circlestone-labs/Anima-Base-v1.0-Diffusers
  anima-aesthetic:
    txt2img:
      repo: circlestone-labs/Anima-Base-v1.0-Diffusers
      transformer: {repo: circlestone-labs/Anima, file: split_files/diffusion_models/anima-aesthetic-v1.1.safetensors}
  anima-turbo:
    txt2img:
      repo: circlestone-labs/Anima-Base-v1.0-Diffusers
      transformer: {repo: circlestone-labs/Anima, file: split_files/diffusion_models/anima-turbo-v1.1.safetensors}
      word: turbo
      settings: {steps: 8, guidance-scale: 1}
