# The flagship with Patchout, which drops 40% of the tokens in training, and half the epochs.
extends: ast_audioset_us8k.yaml
backbone: {patchout: 0.4}
train: {epochs: 5, schedule: cosine}
