# Paper A: the handcrafted baseline on ESC-50.
extends: baseline.yaml
data: esc50
backbone: {features: [mfcc, chroma_stft], bins: 80}
