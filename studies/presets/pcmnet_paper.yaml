title: PC-MNet as in its paper, on BERT's last layer and every audio frame
params:
  models: [pcmnet]
  text.turn_layers: [24]
  audio.trim_to_speech: false
  align.audio_pool: 1
  train:
    seeds: [0, 1, 2, 3, 4]
    epochs: 15
    batch_size: 16
    min_batches: 1
    lr: 5.0e-5
    schedule: constant
    modality_dropout: 0
    context_dropout: 0
    impute_text: false
    correct_missing: false
    average_epochs: 0
    standardize: false
  pcmnet:
    lr_scale: 1
    width: 512
    heads: 8
    dropout: 0.3
    warmup_epochs: 5
    task_weight: 0.2
    contrastive_weight: 0.8
    temperature: 0.07
    centre_contrast: false
    zero_biases: false
