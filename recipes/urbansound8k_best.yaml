# Our best for UrbanSound8K: frozen backbones, alone and joined, with and without augmented views, and the winner chosen inside each fold.
data: urbansound8k
select: nested
grid:
  augment: [[], [pitch_shift, time_stretch]]
  backbone:
    - mn04
    - yamnet
    - {name: concat, of: [mn04, yamnet]}
