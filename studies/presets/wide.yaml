title: Both models at their papers' sizes, on cached features
params:
  train: {batch_size: 16, min_batches: 1, input_dropout: 0.5, modality_dropout: 0, context_dropout: 0}
  cuci:
    lr_scale: 1
    nonverbal_lr: 3.0e-4
    width: 192
    ffn_width: 384
    heads: 4
    video_layers: 8
    dropout: 0.4
    line_first: false
    pooling: max
    pool_over: dialogue
  pcmnet:
    lr_scale: 0.1
    width: 512
    heads: 8
    dropout: 0.3
    warmup_epochs: 5
    task_weight: 0.2
    contrastive_weight: 0.8
    temperature: 0.07
    centre_contrast: false
    zero_biases: false
