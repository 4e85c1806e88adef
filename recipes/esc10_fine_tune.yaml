# An ImageNet ResNet-50, fine-tuned whole on ESC-10.
data: esc10
backbone: resnet50
train: {unfreeze: all}
