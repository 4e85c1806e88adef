# YAMNet on UrbanSound8K with augmented views, with its top two blocks fine-tuned, and with both.
data: urbansound8k
backbone: yamnet
train: {epochs: 4, views: 2}
grid:
  train.unfreeze: [none, 2]
  augment: [[], [pitch_shift, time_stretch]]
