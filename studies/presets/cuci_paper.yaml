title: CUCI-Net as in its paper, with ALBERT fine-tuned
params:
  models: [cuci]
  text.dialogue_layers: [12]
  audio.trim_to_speech: false
  train:
    epochs: 100
    patience: 10
    batch_size: 16
    min_batches: 1
    lr: 2.0e-6
    warmup_share: 0.07
    weight_decay: 0
    modality_dropout: 0
    context_dropout: 0
    impute_text: false
    correct_missing: false
    average_epochs: 0
    standardize: false
  cuci:
    lr_scale: 1
    nonverbal_lr: 3.0e-3
    finetune_text: true
    text_lr: 2.0e-6
    width: 192
    ffn_width: 384
    heads: 4
    video_layers: 8
    dropout: 0.4
    prior_weight: 0
    warmup_epochs: 3
    line_first: false
    pooling: max
    pool_over: dialogue
