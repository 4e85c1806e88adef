# Paper A: handcrafted features into two dense layers, on ESC-10. The paper's official folds are leak-free already.
# "Transformers for Urban Sound Classification: A Comprehensive Performance Evaluation". Our choices: each feature is
# averaged over the clip and standardised, the mel bands are in decibels, and the batch is 32.
extends: ../_keras.yaml
data: esc10
backbone: {name: handcrafted, features: [mfcc, mel, chroma_stft], bins: 60}
head: {name: mlp, layers: [256, 256], dropout: 0.2}
train: {optimizer: nadam}
