# Our best for EMODB: frozen backbones, alone and joined, with the winner chosen inside each fold.
data: emodb
select: nested
grid:
  backbone:
    - whisper
    - {name: whisper, weights: openai/whisper-small}
    - wav2vec2
    - yamnet
    - {name: concat, of: [whisper, {name: whisper, weights: openai/whisper-small}]}
    - {name: concat, of: [wav2vec2, {name: whisper, weights: openai/whisper-small}]}
