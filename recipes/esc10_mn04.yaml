# EfficientAT's smallest network, frozen, on ESC-10.
data: esc10
backbone: mn04
