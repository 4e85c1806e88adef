# Paper C: one convolution on 60 MFCCs, under the paper's random split and a leak-free one.
extends: _shared.yaml
head: {name: cnn, filters: 32, units: 128, dropout: 0.3, depths: last}
train: {epochs: 50}
