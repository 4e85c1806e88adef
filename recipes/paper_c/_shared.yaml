# Shared by the networks of "Urban Sound Recognition in Smart Cities Using an IoT-Fog Computing Framework and Deep
# Learning Models". The second split is the paper's, and leaks; the first holds out as many clips, by whole recordings.
# The clean-up's thresholds, the learning rate and the standardised input are our choices.
extends: ../_keras.yaml
data: urbansound8k
backbone: {name: mfcc, coefficients: 60, fill: zeros}
cleanup: {spectral_gate: true, min_max: true, remove_silence: true}
grid:
  split: [{name: groups, test: 0.2}, {name: random, test: 0.2}]
