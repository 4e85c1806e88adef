# Our best for UrbanSound8K: frozen backbones, alone and joined, with and without augmented views, and the winner chosen inside each fold.
data: urbansound8k
select: nested
grid:
  augment: [[], [pitch_shift, time_stretch]]
  head: [linear, ridge]
  backbone:
    - yamnet
    - resnet50
    - whisper
    - {name: concat, of: [yamnet, whisper]}
    - {name: concat, of: [yamnet, resnet50]}
    - {name: concat, of: [yamnet, whisper, resnet50]}
