# Our best for ESC-50: frozen backbones, alone and joined, with the winner chosen inside each fold.
data: esc50
select: nested
grid:
  backbone:
    - mn04
    - {name: concat, of: [mn04, {name: yamnet, bands: 4}]}
    - {name: concat, of: [mn04, {name: yamnet, bands: 4}, resnet50]}
    - {name: concat, of: [mn04, {name: yamnet, bands: 4}, {name: whisper, weights: openai/whisper-tiny}]}
