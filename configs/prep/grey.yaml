# Small grey clips in padded batches, as visual speech models take them.
format: 1
size: 96x96
filter: bilinear
crop: 88x88
grey: true
mean: 0.421
std: 0.165
batch-size: 32
