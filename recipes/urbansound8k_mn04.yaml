# EfficientAT's smallest network, frozen, on UrbanSound8K.
data: urbansound8k
backbone: mn04
