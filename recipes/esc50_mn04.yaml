# EfficientAT's smallest network, frozen, on ESC-50.
data: esc50
backbone: mn04
