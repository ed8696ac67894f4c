title: What the starter model is trained with; a linear layer on SmolLM2, fitted on the written corpus
params:
  data: {name: written, modalities: [text], valence: none}
  models: [linear]
  text:
    turn_encoder: HuggingFaceTB/SmolLM2-1.7B-Instruct
    turn_layers: [10, 11, 12, 13, 14, 15, 16]
    decoder_prompt: 'Sarcastic or sincere? "{line}" This line is'
    context_turns: 1
    # The model does not read the dialogue, so that gets the cheapest features that need no second download.
    dialogue_encoder: HuggingFaceTB/SmolLM2-1.7B-Instruct
    dialogue_layers: [0]
  split.folds: 2
  train: {batch_size: 128, context_dropout: 0, correct_missing: false}
  linear.temperature: 3.0  # real speech is far harder than the corpus
