title: What did best on unseen shows and speakers; SmolLM2 reads the text, and Whisper hears the sound
params:
  text:
    turn_encoder: HuggingFaceTB/SmolLM2-1.7B-Instruct
    turn_layers: [10, 11, 12, 13, 14, 15, 16]
    dialogue_encoder: HuggingFaceTB/SmolLM2-1.7B-Instruct
    dialogue_layers: [10, 11, 12, 13, 14, 15, 16]
    decoder_prompt: 'Sarcastic or sincere? "{line}" This line is'
  audio:
    encoder: openai/whisper-small
    layers: [5, 6, 7]
    pad_whisper: false
