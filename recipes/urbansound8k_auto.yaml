# UrbanSound8K with no options: the backbone is chosen inside each fold.
data: urbansound8k
