# Change a value here and run `dvc repro`, or change it for one experiment: dvc exp run -S model.layers=4
# What people change most comes first, in the file and in each section. docs/experiments.md says what each change reruns.

data:
  name: demo  # the dataset's folder under raw/; `mustard` is downloaded
  task: sarcasm  # any label of the dataset; `deadpan check` lists them
  # what the models read; text alone needs no clips
  modalities:
  - text
  - audio
  - video
  on_bad_clip: mask  # a missing or broken clip: mask it, drop its sample, or fail
  # folders under raw/ whose samples join every training part, and no test part
  also_train: []
  also_train_weight: 1.0  # what each of their samples counts in the loss, where one of this dataset counts 1
  valence: own  # PC-MNet's warm-up target: own, none, or the folder under raw/ that has mustard++_text.csv
  folds_from:       # the folder under raw/ whose official folds this dataset takes, if it is a part of that one
  # folders under raw/ whose samples are dropped from this dataset, to pre-train for them
  leave_out: []
  # speakers or shows whose lines are dropped from this dataset, to pre-train for a split that holds them out
  leave_out_speakers: []
  text_features:       # a folder with features of your own, in place of an encoder's: docs/encoders.md
  audio_features:       # a folder with your own features of the sound: FOLDER, or FOLDER@ROWS_PER_SECOND
  video_features:       # a folder with your own features of the pictures
  # How the files are read, where deadpan cannot tell: docs/tables.md
  format: auto  # auto, mustard, mustard_pp, urfunny, cmu, hkt, mmsa, table
  # the tables or sheets (BOOK.xlsx#SHEET) that are the dataset, where several could be
  files: []
  encoding: auto  # the encoding of text files: auto is UTF-8, UTF-16 or Western; name any other, like gbk
  on_missing_label: fail  # a row without a label: fail, or drop it
  # what your table's label cells mean, like ["s=1", "ns=0"]; "unsure=" is no label
  label_codes: []
  multi_label: auto  # true: a cell like `4,12` holds several labels; false: one
  test_labels: auto  # hidden: the test part is predicted and not scored; real: it is scored
  clip_name:       # the clips' names, built from columns, like "ep{Episode}_{Line}"; inferred if empty
  columns:  # for your own table, where a header does not say its role; `none` leaves the role empty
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

# also: tfn, lmf, mult, misa, mag, hkt, ps2ri, dmd, dlf, mfmb, fmtl, mcl, mosarcation, icon, torr, finetuned, linear
models:
- cuci
- pcmnet
model:
  layers: 2  # CUCI-Net's interaction depth, PC-MNet's graph depth, and the rivals' depth

split:
  protocol: auto  # auto, kfold, fixed, speaker_independent, grouped, by_show, transfer
  held_out_show: FRIENDS  # the test part of speaker_independent; transfer never touches it
  folds: 5  # how many folds to draw where the dataset has none of its own
  validation: 0.15  # the share of the training part that picks the epoch
  seed: 0  # the random seed of the folds that deadpan draws

train:
  # each model is trained once for each; use three or more for a paper
  seeds:
  - 0
  epochs: 12  # the most epochs that a fold is trained for
  patience: 3  # stop after this many epochs without a lower validation loss
  lr: 2.0e-4  # AdamW's learning rate; each model multiplies it by its lr_scale
  batch_size: 32  # the samples in one step
  class_weights: false  # weigh the loss by inverse class frequency
  shuffle_labels: false  # a control: the scores must fall to chance
  init_from:       # a copy of another run's runs/ folder, whose weights the models start from
  # Training the encoders' top layers: docs/encoders.md
  text_layers: 0  # how many layers of the text encoder to train, above the one that is cached
  audio_layers: 0  # how many layers of the speech encoder to train, above the one that is cached
  lora_rank: 0  # train LoRA adapters of this rank in those layers, and not their own weights
  encoder_lr: 2.0e-5  # the learning rate of those layers or adapters
  # Regularisation
  context_dropout: 0.5  # how often a sample is trained on without its context
  modality_dropout: 0.25  # how often a sample is trained on without one of its modalities
  keep_text: true  # that modality is never the text
  impute_text: true  # a line that is tested without its text gets a text vector predicted from its sound and picture
  correct_missing: true  # take back the push toward one class that a missing context or modality gives
  input_dropout: 0.0  # the dropout rate on the cached features
  weight_decay: 0.01  # AdamW's weight decay
  average_epochs: 1.0  # the span of the moving average of the weights; 0 turns it off
  # any of speaker, show and format; the samples are weighed so that these say nothing of the label
  balance: []
  # Seldom changed
  schedule: cosine  # how the learning rate changes: cosine, constant
  warmup_share: 0.0  # the share of the steps during which the rate rises from zero
  min_batches: 20  # a dataset with fewer than this many batches gets smaller ones
  standardize: true  # scale each feature by the training part's mean and deviation
  # each fold's own settings, as `deadpan tune` prints them
  by_fold: []
  tuned_on:       # the split that by_fold belongs to

# An encoder is a name on the Hugging Face hub, NAME@REVISION, a local path, or a family of your own: docs/encoders.md
text:
  turn_encoder: google-bert/bert-large-uncased  # reads each turn alone, for PC-MNet
  turn_layers: auto  # the features are the mean of these layers; 0 is the embeddings, and auto follows the depth
  context_turns: 3  # how many earlier turns PC-MNet reads
  dialogue_encoder: albert/albert-base-v2  # reads context and utterance together, for the other models
  dialogue_layers: auto  # the dialogue encoder's layers to average
  second_encoder:       # reads each turn too; its vector for each word is put beside those of the two above
  second_layers: auto  # the second encoder's layers to average
  third_encoder:       # a third encoder, used like the second
  third_layers: auto  # the third encoder's layers to average
  max_tokens: 128  # the most tokens that an encoder reads; the oldest context is dropped first
  decoder_prompt: '"{line}" The tone of this line is'  # what a decoder language model reads in place of the bare line

audio:
  aligner: facebook/wav2vec2-base-960h  # times the words; needs a CTC head that spells the language
  encoder: facebook/wav2vec2-base-960h  # gives the features; `prosody` is pitch, loudness, voicing, rate and pauses
  layers: auto  # the features are the mean of these layers
  second_encoder:       # its features are put beside those of the first, like prosody
  second_layers: auto  # the second encoder's layers to average
  window_s: 20  # longer clips are encoded in overlapping windows
  pad_whisper: true  # pad a Whisper encoder's input to the 30 s that it was trained on; false is far faster
  absolute_levels: false  # true keeps each file's gain, for calibrated recordings; false brings all sound to one level
  trim_to_speech: true  # keep only the span of the aligned words; the laugh that follows gives the label away

vision:
  fps: 2  # frames sampled per second
  detector: Ultralytics/YOLOv8/yolov8n.pt  # a YOLO .pt file, or any detector of transformers
  detector_size: 640  # the long side of the detector's input, in pixels
  min_score: auto  # auto is 0.25 for YOLO, 0.7 for DETR and 0.5 for others
  max_people: 3  # the most people that are cropped from a frame
  people: all  # all, or the speaker alone
  find_speaker: false  # put the speaker first under people: all; this reads every frame
  crop: face  # the part of a person's box to encode: face (its top square), tight (the face that YuNet finds), whole (padded), centre
  encoder: timm/vit_base_patch32_clip_224.openai/open_clip_model.safetensors  # or any image model of transformers
  second_encoder:       # its vectors are put beside those of the first; `motion` is how the head and the mouth move
  less_track_mean: false  # take from each crop's vector the mean of its track, which is mostly who is shown
  stand_ins: demo  # when DETR and DINOv2 may replace weights that cannot be had: demo, always, never

align:
  audio_pool: 4  # PC-MNet reads the mean of this many 20 ms frames as one step
  max_steps: 1024  # the most steps of a turn in each modality; longer turns are pooled further

baselines:
  # tables of other systems' answers, like [outside/gpt.csv]; each becomes a row: docs/other-systems.md
  predictions: []
  starter: false  # adds a row for the model that comes with deadpan; its encoder is a download of 3.4 GB
  language_model:       # adds a row: a hub name or a path, like google/flan-t5-base, or the model's name on `server`
  prompt:       # a file with a prompt of your own
  examples: 0  # labelled lines from the fold's training part that come before the question
  context_turns: 3  # how many earlier turns the language model reads
  server:       # an OpenAI-compatible address, like http://localhost:8000/v1; the lines are sent there
  # what to send to the server besides the text: audio, video
  send: []
  temperature: 0  # the server's sampling temperature; empty leaves it to the server
  max_tokens: 512  # the longest reply; one that is cut off counts as unanswered; empty leaves it to the server
  requests_at_once: 4  # how many questions the server is asked side by side

report:
  resamples: 2000  # how often the samples are drawn again for intervals and paired tests
  weak_alignment: 0.4  # a transcript that fits its sound less, from 0 to 1, is flagged
  # columns to break the scores down by, besides show, speaker and any column with 2 to 25 values
  by: []

runtime:
  device: auto  # auto, cpu, mps, cuda, cuda:N
  precision: auto  # auto, fp32, bf16, fp16, int8 (of text and image encoders, on an x86 CPU)
  workers: auto  # how many clips, batches or folds are worked on at once; auto is one for each core
  batch_size: auto  # how many texts, frames or crops an encoder takes at once
  tuned: true  # false runs each encoder through its library's plain call, on every frame and crop
  scheduler:       # a Dask scheduler's address, like tcp://HOST:8786
  tensorboard: false  # also write the live curves for TensorBoard, which must be installed

cuci:
  width: 32  # the width of every stream
  lr_scale: 3.0  # the model's learning rate, as a multiple of train.lr
  dropout: 0.1  # the dropout rate in every layer
  finetune_text: false  # train ALBERT, in place of reading its cached states
  text_lr: 2.0e-5  # ALBERT's learning rate, when it is trained
  nonverbal_lr: 1.5e-4  # the learning rate of the audio and visual encoders; at the text's rate they outweigh it
  ffn_width: 64  # the hidden width of each expert
  heads: 2  # the number of attention heads
  audio_layers: 1  # the depth of its own audio encoder
  video_layers: 2  # the depth of its own visual encoder
  gate_weight: 0.05  # the weight of the routers' loss, Eq. 16
  prior_weight: 0.1  # teaches the prior s to mean "not sarcastic"; 0 in the paper
  pooling: mean  # how each modality is pooled in Eq. 14: max, mean
  pool_over: parts  # dialogue: as one; parts: the context and the line apart
  warmup_epochs: 0  # first train the audio and visual encoders alone, each under a linear layer of its own
  line_first: true  # start the context's weights near zero, so that the model first learns from the line
  # Ablations
  role_embeddings: true  # mark each token as context or line
  dual_experts: true  # two experts under a router, and not one
  shared_branches: false  # one encoder serves both branches
  # the pairs of modalities that the local cue compares
  pairs:
  - ta
  - tv
  - av
  local_cue: true  # use the cue from pairs of modalities
  global_cue: true  # use the cue from the context reading the line
  guidance: true  # the cue guides the interaction layers
  adaptive_aggregation: true  # learn a weight for each modality

pcmnet:
  width: 64  # the width of every stream
  lr_scale: 2.0  # the model's learning rate, as a multiple of train.lr
  dropout: 0.1  # the dropout rate in every layer
  polarity_width: 16  # the width of the polarity space
  heads: 4  # the number of attention heads
  window: 2  # edges within a modality reach this many steps
  context_layers: 2  # the depth of the graph over turns
  alpha_ctx: 0.1  # the starting weight of contradiction in that graph
  warmup_epochs: 2  # the epochs that train with the valence loss; 0 is the ablation
  valence_weight: 1.0  # the weight of the valence loss during the warm-up
  task_weight: 1.0  # the weight of the task's loss after the warm-up; 0.2 in the paper
  contrastive_weight: 0.5  # the weight of the contrastive loss after it; 0.8 in the paper, and 0 is the ablation
  temperature: 1.0  # the temperature of the contrastive loss; 0.07 in the paper
  centre_contrast: true  # that loss compares vectors less their batch's mean, so that they cannot collapse
  zero_biases: true  # start the biases at zero, since random ones swamp the polarity space
  # Ablations
  direct_fusion: false  # the utterance's graphs feed the classifier too
  tripartite: false  # one graph of all modalities, and not one for each pair
  polarity_attention: true  # attention is drawn to contradictions
  atomic: true  # the attention between text and each other modality
  context_graph: true  # the graph over turns

# The rivals: docs/models.md. In each, lr_scale multiplies train.lr.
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
  min_self_layers: 3  # the self-attention has model.layers, or this many if that is more
  dropout: 0.1

misa:
  lr_scale: 1.5
  width: 128
  heads: 2
  ffn_width: 2048  # the hidden width of the fusion layer
  similarity_weight: 1.0
  difference_weight: 0.3
  reconstruction_weight: 1.0
  dropout: 0.2

mag:
  lr_scale: 1.0
  text_lr: 2.0e-5  # MAG always trains ALBERT
  beta: 1.0  # the longest shift, relative to the word's vector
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
  warmup_epochs: 3  # train the sarcasm encoder alone, which then stays as it is
  dropout: 0.2

dmd:
  lr_scale: 2.5
  width: 40
  heads: 4
  kernel: 5  # the width of the input convolutions, in subwords
  min_self_layers: 3  # the least depth of the self-attention
  decoupling_weight: 0.1
  margin: 0.15
  distillation_weight: 0.05
  dropout: 0.1

dlf:
  lr_scale: 2.5
  width: 40
  heads: 4
  kernel: 3  # the width of the input convolutions, in subwords
  min_self_layers: 3  # the least depth of the self-attention
  decoupling_weight: 0.1
  margin: 0.15
  language_weight: 3.0  # the weight of the head that reads the language alone
  dropout: 0.1

mfmb:
  lr_scale: 2.5
  width: 30
  heads: 5
  bottleneck: 4  # the number of fusion tokens
  min_self_layers: 3  # the least depth of the self-attention
  dropout: 0.1

fmtl:
  lr_scale: 5.0
  width: 50
  segments: 5  # how many pieces each modality's vector is cut into
  gru_width: 64
  auxiliary_weight: 1.0  # the weight of the side tasks, sarcasm and valence; 0 trains on the task alone
  dropout: 0.3

mcl:
  lr_scale: 2.5
  width: 40
  heads: 5
  correlation_weight: 0.05
  negatives: 4  # mismatched sets of modalities for each sample of a batch
  alpha: 0.1  # a mismatch scores (distance between the labels + alpha) / (gamma + alpha)
  gamma: 1.0
  dropout: 0.3

mosarcation:
  lr_scale: 2.5
  width: 64
  heads: 4
  first: audio  # audio, video: which enters the text encoder first
  dropout: 0.2

icon:
  lr_scale: 2.5
  width: 100
  hops: 3  # how often the utterance reads the memory of the context
  dropout: 0.3

torr:
  lr_scale: 1.0
  width: 64
  heads: 8
  rank: 8  # the dimension of the subspace that each token spans
  max_shift: 0.15  # how far a token may move its attention, as a share of the clip
  spread: 0.15  # the standard deviation of the Gaussian on that attention, in the same unit
  structure_weight: 0.5  # the weight of the loss that keeps the samples' cosine similarities in the resonance
  sparsity_weight: 0.1  # the weight of the loss that closes the gate on sincere samples
  dropout: 0.1

finetuned:
  lr_scale: 1.0
  text_lr: 2.0e-5  # the learning rate of text.dialogue_encoder
  dropout: 0.1

linear:
  lr_scale: 5.0
  penalty: 0.03  # what the sum of the squared weights counts in the loss
  temperature: 1.0  # the trained logits are divided by it; above 1, the probabilities move toward a guess
  dropout: 0.0
