title: What did best on unseen shows and speakers; BART reads the text, and Whisper hears the sound
params:
  text:
    turn_encoder: facebook/bart-large-mnli
    turn_layers: [9, 10, 11, 12]
    dialogue_encoder: facebook/bart-large-mnli
    dialogue_layers: [9, 10, 11, 12]
  audio:
    encoder: openai/whisper-small
    layers: [5, 6, 7]
    pad_whisper: false
