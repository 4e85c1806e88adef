# Paper B: frozen YAMNet into a BiLSTM, on UrbanSound8K's folds 1-6, 7-8 and 9-10.
# "A Comprehensive Approach to Urban Sound Detection with YAMNet and Bi-Directional LSTM" (Wu, 2024). The epochs, the
# early stop and the dropout are our choices.
data: urbansound8k
split: {train: [1, 2, 3, 4, 5, 6], validation: [7, 8], test: [9, 10]}
backbone: {name: yamnet, fill: zeros}
head: {name: bilstm, units: 128, depths: last}
cleanup: {normalize: false}
train:
  optimizer: adam
  lr: 0.001
  eps: 1.0e-7
  schedule: constant
  warmup: 0
  epochs: 30
  patience: 5
  degraded_views: false
