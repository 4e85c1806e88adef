# Our best for ESC-10: frozen backbones, alone and joined, with the winner chosen inside each fold.
data: esc10
select: nested
grid:
  backbone:
    - yamnet
    - resnet18
    - resnet50
    - densenet201
    - inception_v3
    - whisper
    - mfcc
    - {name: concat, of: [yamnet, whisper]}
    - {name: concat, of: [yamnet, resnet50]}
    - {name: concat, of: [yamnet, whisper, densenet201]}
