# The candidates for the preset `strongest`. Run it with --transfer, on text and sound.
title: Stronger features
models: [cuci, pcmnet, probe_all]
variants:
  BART and Whisper:
    text: &bart
      turn_encoder: facebook/bart-large-mnli
      turn_layers: [9, 10, 11, 12]
      dialogue_encoder: facebook/bart-large-mnli
      dialogue_layers: [9, 10, 11, 12]
    audio: &whisper {encoder: openai/whisper-small, layers: [5, 6, 7], pad_whisper: false}
  BART without sound: {text: *bart, data.modalities: [text]}
  SmolLM2 and Whisper:
    text: &smollm2
      turn_encoder: HuggingFaceTB/SmolLM2-1.7B-Instruct
      turn_layers: [10, 11, 12, 13, 14, 15, 16]
      dialogue_encoder: HuggingFaceTB/SmolLM2-1.7B-Instruct
      dialogue_layers: [10, 11, 12, 13, 14, 15, 16]
      decoder_prompt: 'Sarcastic or sincere? "{line}" This line is'
    audio: *whisper
  SmolLM2 without sound: {text: *smollm2, data.modalities: [text]}
  SmolLM2 beside BART without sound:
    text: {<<: *smollm2, second_encoder: facebook/bart-large-mnli, second_layers: [9, 10, 11, 12]}
    data.modalities: [text]
