# The flagship: AST from AudioSet, fine-tuned whole on UrbanSound8K with SpecAugment and Adamax.
# Paper A publishes 89.8% for this method on the ten official folds. Our own figure is unmeasured.
extends: paper_a/_ast.yaml
data: urbansound8k
train:
  optimizer: adamax
  epochs: 10 # Our choice. On these folds it makes more updates than AST's 25 epochs do on ESC-50.
