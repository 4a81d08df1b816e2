# Input for a video VAE: 4k+1 frames in [-1, 1], with sides that are multiples of 16.
format: 1
fps: 16
max-frames: 81
max-size: 624
min-size: 1
stride: 16
filter: bicubic
mean: 0.5
std: 0.5
