data:
  name: own
  task: sarcasm
  modalities:
  - text
  - audio
  - video
  also_train: []
  on_bad_clip: mask
  valence: own
  folds_from:
  leave_out: []
  text_features:
  audio_features:
  video_features:
  format: auto
  files: []
  encoding: auto
  on_missing_label: fail
  label_codes: []
  multi_label: auto
  test_labels: auto
  clip_name:
  columns:
    id:
    text:
    label:
    clip:
    start:
    end:
    duration:
    speaker:
    show:
    split:
    fold:
    valence:
    dialogue:
    turn:
    context:
    context_speakers:
    context_clip:
    context_start:
    context_end:
models:
- cuci
- pcmnet
model:
  layers: 2
split:
  protocol: auto
  held_out_show: FRIENDS
  folds: 2
  validation: 0.15
  seed: 0
train:
  seeds:
  - 0
  epochs: 2
  patience: 3
  lr: 0.0002
  batch_size: 32
  class_weights: false
  shuffle_labels: false
  init_from:
  text_layers: 0
  audio_layers: 0
  lora_rank: 0
  encoder_lr: 2e-05
  context_dropout: 0.5
  modality_dropout: 0.25
  keep_text: true
  input_dropout: 0.0
  weight_decay: 0.01
  average_epochs: 1.0
  balance: []
  schedule: cosine
  warmup_share: 0.0
  min_batches: 20
  standardize: true
  by_fold: []
  tuned_on:
text:
  turn_encoder: encoders/bert
  turn_layers:
  - 1
  context_turns: 3
  dialogue_encoder: encoders/bert
  dialogue_layers:
  - 1
  - 2
  second_encoder:
  second_layers: auto
  third_encoder:
  third_layers: auto
  max_tokens: 128
audio:
  aligner: encoders/speech
  encoder: encoders/speech
  layers:
  - 1
  second_encoder:
  second_layers: auto
  window_s: 20
  trim_to_speech: true
vision:
  fps: 2
  detector: encoders/detector
  detector_size: 64
  min_score: auto
  max_people: 3
  people: all
  find_speaker: false
  crop: face
  encoder: encoders/crops
  stand_ins: demo
align:
  audio_pool: 4
  max_steps: 1024
baselines:
  predictions: []
  language_model:
  prompt:
  examples: 0
  context_turns: 3
  server:
  send: []
  temperature: 0
  max_tokens: 64
  requests_at_once: 4
report:
  resamples: 200
  weak_alignment: 0.4
  by: []
runtime:
  device: cpu
  precision: auto
  workers: 1
  batch_size: auto
  tuned: true
  scheduler:
cuci:
  width: 8
  lr_scale: 3.0
  dropout: 0.1
  finetune_text: false
  text_lr: 2e-05
  nonverbal_lr: 0.0006
  ffn_width: 8
  heads: 2
  audio_layers: 1
  video_layers: 2
  gate_weight: 0.05
  prior_weight: 0.1
  pooling: mean
  pool_over: parts
  warmup_epochs: 0
  line_first: true
  role_embeddings: true
  dual_experts: true
  shared_branches: false
  pairs:
  - ta
  - tv
  - av
  local_cue: true
  global_cue: true
  guidance: true
  adaptive_aggregation: true
pcmnet:
  width: 8
  lr_scale: 1.5
  dropout: 0.1
  polarity_width: 4
  heads: 2
  window: 2
  context_layers: 2
  alpha_ctx: 0.1
  warmup_epochs: 1
  valence_weight: 1.0
  task_weight: 0.2
  contrastive_weight: 0.8
  temperature: 0.07
  zero_biases: true
  direct_fusion: false
  tripartite: false
  polarity_attention: true
  atomic: true
  context_graph: true
tfn:
  lr_scale: 1.5
  text_width: 128
  nonverbal_width: 32
  fusion_width: 128
  dropout: 0.15
lmf:
  lr_scale: 1.5
  text_width: 128
  nonverbal_width: 32
  rank: 4
  dropout: 0.15
mult:
  lr_scale: 2.5
  width: 40
  heads: 4
  nonverbal_kernel: 1
  min_self_layers: 3
  dropout: 0.1
misa:
  lr_scale: 1.5
  width: 128
  heads: 2
  ffn_width: 2048
  similarity_weight: 1.0
  difference_weight: 0.3
  reconstruction_weight: 1.0
  dropout: 0.2
mag:
  lr_scale: 1.0
  text_lr: 2e-05
  beta: 1.0
  dropout: 0.1
hkt:
  lr_scale: 2.5
  width: 40
  heads: 2
  fusion_width: 172
  dropout: 0.2
ps2ri:
  lr_scale: 2.5
  width: 40
  heads: 4
  warmup_epochs: 3
  dropout: 0.2
dmd:
  lr_scale: 2.5
  width: 40
  heads: 4
  kernel: 5
  min_self_layers: 3
  decoupling_weight: 0.1
  margin: 0.15
  distillation_weight: 0.05
  dropout: 0.1
dlf:
  lr_scale: 2.5
  width: 40
  heads: 4
  kernel: 3
  min_self_layers: 3
  decoupling_weight: 0.1
  margin: 0.15
  language_weight: 3.0
  dropout: 0.1
mfmb:
  lr_scale: 2.5
  width: 30
  heads: 5
  bottleneck: 4
  min_self_layers: 3
  dropout: 0.1
fmtl:
  lr_scale: 5.0
  width: 50
  segments: 5
  gru_width: 64
  auxiliary_weight: 1.0
  dropout: 0.3
mcl:
  lr_scale: 2.5
  width: 40
  heads: 5
  correlation_weight: 0.05
  negatives: 4
  alpha: 0.1
  gamma: 1.0
  dropout: 0.3
mosarcation:
  lr_scale: 2.5
  width: 64
  heads: 4
  first: audio
  dropout: 0.2
icon:
  lr_scale: 2.5
  width: 100
  hops: 3
  dropout: 0.3
finetuned:
  lr_scale: 1.0
  text_lr: 2e-05
  dropout: 0.1
