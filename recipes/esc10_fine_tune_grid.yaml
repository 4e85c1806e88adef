# A small grid of fine-tunings: two CNNs' top block, both heads and three kinds of augmentation.
data: esc10
split: {test: [5]}
train: {unfreeze: 1, epochs: 4}
grid:
  backbone: [resnet18, inception_v3]
  head: [linear, bilstm]
  augment: [[], [specaugment], [time_stretch, pitch_shift]]
