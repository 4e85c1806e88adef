# YAMNet on UrbanSound8K: frozen, and with its top two blocks fine-tuned.
data: urbansound8k
backbone: yamnet
train: {epochs: 4}
grid:
  train.unfreeze: [none, 2]
