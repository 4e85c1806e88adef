# Whisper's encoder under a linear head on EMODB, with each speaker left out in turn.
data: emodb
backbone: whisper
