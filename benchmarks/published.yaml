# Other people's figures, as published, beside the recipe that follows each. None is this project's own.
papers:
  A: "Transformers for Urban Sound Classification: A Comprehensive Performance Evaluation"
  B: A Comprehensive Approach to Urban Sound Detection with YAMNet and Bi-Directional LSTM (Wu, 2024)
  C: Urban Sound Recognition in Smart Cities Using an IoT-Fog Computing Framework and Deep Learning Models
  D: IoT smart city framework using AI for urban sound classification (Domazetovska et al., 2022)
  E: >-
    A Deployment-Aware Data Processing Approach for Accuracy and Authenticity Evaluation of Artificial Emotional
    Intelligence in IoT Edge with Deep Learning
systems:
  paper_a/baseline: {paper: A, accuracy: 74.8, protocol: "ESC-10, official folds"}
  paper_a/baseline_us8k: {paper: A, accuracy: 61.1, protocol: "UrbanSound8K, ten folds"}
  paper_b: {paper: B, accuracy: 80.0, protocol: "UrbanSound8K, trained on folds 1-6, tested on 9-10"}
  paper_c/cnn: {paper: C, accuracy: 90, protocol: "UrbanSound8K, random 80/20"}
  paper_c/lstm: {paper: C, accuracy: 81, protocol: "UrbanSound8K, random 80/20"}
  paper_c/dense: {paper: C, accuracy: 84, protocol: "UrbanSound8K, random 80/20"}
  paper_d: {paper: D, accuracy: 92.7, protocol: "UrbanSound8K, 90/10, presumably random"}
  paper_e/cnn: {paper: E, accuracy: 74, protocol: "EMODB, 70/30 by its text, 107 test clips by its tables"}
  paper_e/lstm: {paper: E, accuracy: 55, protocol: the same}
  paper_e/dense: {paper: E, accuracy: 79, protocol: the same}
not_run:
  esc10_fine_tune: {published: "94.0, –, –", reason: Its five folds take half an hour on two cores}
  esc10_ast_patchout: {published: "–, –, –", reason: Its 80 test clips could not show whether Patchout costs accuracy}
  paper_a/baseline_esc50: {published: "–, 38.1, –", reason: The original ESC-50 was not available}
  paper_a/cnn_scratch: {published: "89.8, 76.1, 74.2", reason: 70 epochs of 12 combinations take days on two cores}
  paper_a/cnn_imagenet: {published: "94.0, 88.2, 83.3", reason: The same}
  paper_a/cnn_imagenet_augmented: {published: "95.0, 90.1, 82.2", reason: The same; `esc10_fine_tune` is a short version}
  paper_a/ast_scratch: {published: "52.8, 43.9, –", reason: 25 epochs of AST take about ten hours on two cores}
  paper_a/ast_imagenet: {published: "93.8, 88.6, –", reason: The same; `esc10_ast_patchout` is a short version}
  paper_a/ast_audioset: {published: "98.8, 95.4, –", reason: The AudioSet weights were not available}
  paper_a/ast_audioset_specaugment: {published: "99.0, 95.8, –", reason: The same}
  ast_audioset_us8k: {published: "–, –, 89.8", reason: The same}
  esc50_ced: {published: "–, –, –", reason: "CED's weights were not available. Its authors publish 97.3 on ESC-50"}
  urbansound8k_ced: {published: "–, –, –", reason: The same weights}
findings: |-
  Our copy of UrbanSound8K has 30% of its clips and nothing above 8 kHz, so only the ESC-10 and EMODB rows share their paper's data.
  Under a random split the test clips' own recordings or speakers are in training, and the rows beside show what that is worth.

  The CNNs of papers C and E standardise each MFCC by its own spread, which magnifies the noisy higher ones; `head.scale=shared` does not.
  Paper E's text says that its speakers are separate, and its dense network comes near its published figure only where they are shared.
  Paper D's CNN gets 30% of the updates that the whole dataset would give it.
