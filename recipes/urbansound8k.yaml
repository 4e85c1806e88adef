# YAMNet under a linear head on UrbanSound8K's official folds.
data: urbansound8k
backbone: yamnet
