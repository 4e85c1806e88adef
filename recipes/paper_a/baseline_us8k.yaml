# Paper A: the handcrafted baseline on UrbanSound8K.
extends: baseline.yaml
data: urbansound8k
backbone: {features: [mfcc, mel, chroma_stft, chroma_cqt, chroma_cens], bins: 40}
head: {dropout: 0.6}
