# ESC-10 under each frozen backbone, alone and joined, with the winner chosen inside each fold.
data: esc10
select: nested
grid:
  backbone:
    - mn04
    - yamnet
    - resnet18
    - resnet50
    - densenet201
    - inception_v3
    - whisper
    - mfcc
    - {name: concat, of: [mn04, yamnet]}
