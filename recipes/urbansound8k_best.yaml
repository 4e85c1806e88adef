# Our best for UrbanSound8K: frozen backbones, alone and joined, with the winner chosen inside each fold.
data: urbansound8k
select: nested
grid:
  backbone:
    - mn04
    - yamnet
    - {name: concat, of: [mn04, yamnet]}
    - {name: concat, of: [mn04, yamnet, resnet50]}
    - {name: concat, of: [mn04, yamnet, resnet50, {name: whisper, weights: openai/whisper-tiny}]}
