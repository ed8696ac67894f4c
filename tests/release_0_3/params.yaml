align:
  audio_pool: 4
  max_steps: 1024
audio:
  aligner: encoders/speech
  encoder: encoders/speech
  layers:
  - 1
  second_encoder: null
  second_layers: auto
  trim_to_speech: true
  window_s: 20
baselines:
  context_turns: 3
  examples: 0
  language_model: null
  max_tokens: 64
  predictions: []
  prompt: null
  requests_at_once: 4
  send: []
  server: null
  temperature: 0
cuci:
  adaptive_aggregation: true
  audio_layers: 1
  dropout: 0.1
  dual_experts: true
  ffn_width: 8
  finetune_text: false
  gate_weight: 0.05
  global_cue: true
  guidance: true
  heads: 2
  line_first: true
  local_cue: true
  lr_scale: 3.0
  nonverbal_lr: 0.00015
  pairs:
  - ta
  - tv
  - av
  pool_over: parts
  pooling: mean
  prior_weight: 0.1
  role_embeddings: true
  shared_branches: false
  text_lr: 2e-05
  video_layers: 2
  warmup_epochs: 0
  width: 8
data:
  also_train: []
  audio_features: null
  clip_name: null
  columns:
    clip: null
    context: null
    context_clip: null
    context_end: null
    context_speakers: null
    context_start: null
    dialogue: null
    duration: null
    end: null
    fold: null
    id: null
    label: null
    show: null
    speaker: null
    split: null
    start: null
    text: null
    turn: null
    valence: null
  encoding: auto
  files: []
  folds_from: null
  format: auto
  label_codes: []
  leave_out: []
  modalities:
  - text
  - audio
  - video
  multi_label: auto
  name: own
  on_bad_clip: mask
  on_missing_label: fail
  task: sarcasm
  test_labels: auto
  text_features: null
  valence: own
  video_features: null
dlf:
  decoupling_weight: 0.1
  dropout: 0.1
  heads: 4
  kernel: 3
  language_weight: 3.0
  lr_scale: 2.5
  margin: 0.15
  min_self_layers: 3
  width: 40
dmd:
  decoupling_weight: 0.1
  distillation_weight: 0.05
  dropout: 0.1
  heads: 4
  kernel: 5
  lr_scale: 2.5
  margin: 0.15
  min_self_layers: 3
  width: 40
finetuned:
  dropout: 0.1
  lr_scale: 1.0
  text_lr: 2e-05
fmtl:
  auxiliary_weight: 1.0
  dropout: 0.3
  gru_width: 64
  lr_scale: 5.0
  segments: 5
  width: 50
hkt:
  dropout: 0.2
  fusion_width: 172
  heads: 2
  lr_scale: 2.5
  width: 40
icon:
  dropout: 0.3
  hops: 3
  lr_scale: 2.5
  width: 100
lmf:
  dropout: 0.15
  lr_scale: 1.5
  nonverbal_width: 32
  rank: 4
  text_width: 128
mag:
  beta: 1.0
  dropout: 0.1
  lr_scale: 1.0
  text_lr: 2e-05
mcl:
  alpha: 0.1
  correlation_weight: 0.05
  dropout: 0.3
  gamma: 1.0
  heads: 5
  lr_scale: 2.5
  negatives: 4
  width: 40
mfmb:
  bottleneck: 4
  dropout: 0.1
  heads: 5
  lr_scale: 2.5
  min_self_layers: 3
  width: 30
misa:
  difference_weight: 0.3
  dropout: 0.2
  ffn_width: 2048
  heads: 2
  lr_scale: 1.5
  reconstruction_weight: 1.0
  similarity_weight: 1.0
  width: 128
model:
  layers: 2
models:
- cuci
- pcmnet
mosarcation:
  dropout: 0.2
  first: audio
  heads: 4
  lr_scale: 2.5
  width: 64
mult:
  dropout: 0.1
  heads: 4
  lr_scale: 2.5
  min_self_layers: 3
  nonverbal_kernel: 1
  width: 40
pcmnet:
  alpha_ctx: 0.1
  atomic: true
  centre_contrast: true
  context_graph: true
  context_layers: 2
  contrastive_weight: 0.5
  direct_fusion: false
  dropout: 0.1
  heads: 2
  lr_scale: 2.0
  polarity_attention: true
  polarity_width: 4
  task_weight: 1.0
  temperature: 1.0
  tripartite: false
  valence_weight: 1.0
  warmup_epochs: 1
  width: 8
  window: 2
  zero_biases: true
ps2ri:
  dropout: 0.2
  heads: 4
  lr_scale: 2.5
  warmup_epochs: 3
  width: 40
report:
  by: []
  resamples: 200
  weak_alignment: 0.4
runtime:
  batch_size: auto
  device: cpu
  precision: auto
  scheduler: null
  tuned: true
  workers: 1
split:
  folds: 2
  held_out_show: FRIENDS
  protocol: auto
  seed: 0
  validation: 0.15
text:
  context_turns: 3
  dialogue_encoder: encoders/bert
  dialogue_layers:
  - 1
  - 2
  max_tokens: 128
  second_encoder: null
  second_layers: auto
  third_encoder: null
  third_layers: auto
  turn_encoder: encoders/bert
  turn_layers:
  - 1
tfn:
  dropout: 0.15
  fusion_width: 128
  lr_scale: 1.5
  nonverbal_width: 32
  text_width: 128
train:
  audio_layers: 0
  average_epochs: 1.0
  balance: []
  batch_size: 32
  by_fold: []
  class_weights: false
  context_dropout: 0.5
  correct_missing: true
  encoder_lr: 2e-05
  epochs: 2
  init_from: null
  input_dropout: 0.0
  keep_text: true
  lora_rank: 0
  lr: 0.0002
  min_batches: 20
  modality_dropout: 0.25
  patience: 3
  schedule: cosine
  seeds:
  - 0
  shuffle_labels: false
  standardize: true
  text_layers: 0
  tuned_on: null
  warmup_share: 0.0
  weight_decay: 0.01
vision:
  crop: face
  detector: encoders/detector
  detector_size: 64
  encoder: encoders/crops
  find_speaker: false
  fps: 2
  max_people: 3
  min_score: auto
  people: all
  stand_ins: demo
