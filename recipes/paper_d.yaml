# Paper D: four 2x2 convolutions on 40 MFCCs, under a random 90/10 split and a leak-free one.
# "IoT smart city framework using AI for urban sound classification" (Domazetovska et al., 2022). It names no folds, so
# we take its split to be random. The dropout, optimiser, batch and epochs are our choices.
extends: _keras.yaml
data: urbansound8k
backbone: {name: mfcc, coefficients: 40, fill: zeros}
head: {name: deep_cnn, filters: [16, 32, 64, 128], dropout: 0.2, depths: last}
train: {epochs: 50}
grid:
  split: [{name: random, test: 0.1}, {name: groups, test: 0.1}]
