# An ImageNet ResNet-50, fine-tuned whole on ESC-10 within half an hour on two cores.
data: esc10
backbone: resnet50
augment: [time_shift, specaugment, time_stretch, pitch_shift, mixup]
train:
  unfreeze: all
  epochs: 10
  validation: 0 # Every training clip is learnt from, as in the papers; the price is no calibration.
