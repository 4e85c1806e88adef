# Shared by the networks of "A Deployment-Aware Data Processing Approach for Accuracy and Authenticity Evaluation of
# Artificial Emotional Intelligence in IoT Edge with Deep Learning". Its tables score 107 clips, which we take for a random 20%:
# the first split. Its text says 70/30 with separate speakers: the second, which is leak-free.
# The 3 s window, with short clips repeated, is our choice.
extends: ../_keras.yaml
data: emodb
backbone: {name: mfcc, coefficients: 60, window_s: 3}
grid:
  split: [{name: random, test: 0.2}, {name: groups, test: 0.3}]
