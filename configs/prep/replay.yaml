# Fifteen samples from one decoding of each clip, for a video VAE.
format: 1
fps: 16
max-size: 624
stride: 16
filter: bicubic
mean: 0.5
std: 0.5
window: 21
windows: 5
brightness: [0.8, 1.0, 1.2]
batch-size: 2
