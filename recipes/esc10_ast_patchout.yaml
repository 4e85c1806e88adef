# AST from ImageNet on one fold of ESC-10: frozen, fine-tuned, and fine-tuned with Patchout.
data: esc10
split: {test: [5]}
backbone: {name: ast, weights: imagenet, stride: 16}
train: {epochs: 3}
grid:
  train.unfreeze: [none, all]
  backbone.patchout: [0.0, 0.4]
