# Shared by the CNN rows of "Transformers for Urban Sound Classification: A Comprehensive Performance Evaluation".
# Its other datasets are data=esc50 and data=urbansound8k. The rate, batch, epochs and three-window input are those of
# Palanisamy et al., since our notes on the paper give none. The last epoch is tested, never the best on the test fold.
data: esc10
head: {name: linear, depths: last}
backbone: {three_windows: true}
augment: []
cleanup: {normalize: false}
train:
  degraded_views: false
  unfreeze: all
  epochs: 70
  batch_size: 32
  lr: 1.0e-4
  label_smoothing: 0
  validation: 0
  average: 0
grid:
  backbone.name: [resnet50, densenet201, inception_v3]
  train.optimizer: [adam, adamw, adamax, nadam]
