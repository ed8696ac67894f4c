# The runs behind docs/results.md and the README, and their tables. `make results` reruns them and rewrites the tables.
# A run starts from the shipped params, and then takes its preset, `every_run` and its own params.

every_run:
  runtime.precision: fp32  # what every machine can compute
  train.seeds: [0, 1, 2]

runs:
  mustard:
    params:
      data.name: mustard
      data.modalities: [text]
      baselines.predictions: [raw/outside_predictions/claude-3.5-sonnet.csv, raw/outside_predictions/llama-3-8b.csv]
  friends:
    params: {data.name: mustard_pp, data.modalities: [text], split.protocol: speaker_independent}
  video:
    params:
      data.name: mustard_video
      data.folds_from: mustard
      data.valence: mustard
      vision.detector: facebook/detr-resnet-50
  starter:
    params: &starter
      data.name: mustard_pp
      data.modalities: [text]
      models: [linear]
      baselines.starter: true
      split.protocol: kfold
      train.seeds: [0]
      runtime.precision: auto  # as `predict` runs it
  starter_friends:
    params: {<<: *starter, split.protocol: speaker_independent}

  # These need the trimmed sound, which its publishers have withdrawn.
  friends_sound:
    params: &friends
      <<: &sound_pp {data.name: mustard_pp_audio, data.modalities: [text, audio], runtime.precision: auto}
      split.protocol: speaker_independent
  friends_strongest: {preset: strongest, params: *friends}
  robustness: {study: robustness, params: *friends}
  cuci_ablations: {study: cuci_ablations, params: *friends}
  pcmnet_ablations: {study: pcmnet_ablations, params: *friends}
  by_show:
    params: {<<: *sound_pp, split.protocol: by_show}
  mustard_sound:
    params: &sound {<<: *sound_pp, data.name: mustard_audio, data.valence: mustard_pp}
  pcmnet_paper: {preset: pcmnet_paper, params: {<<: *sound, train.seeds: [0]}}
  mustard_friends:
    params: &one_split {<<: *sound, split.protocol: speaker_independent, models: [cuci]}
  cuci_paper: {preset: cuci_paper, params: {<<: *one_split, train.seeds: [0], train.epochs: 30}}
  friends_torr:
    params: {<<: *friends, models: [torr]}
  sentiment:
    params: {<<: *sound, data.task: sentiment, train.seeds: [0]}
  emotion:
    params: {<<: *sound_pp, data.task: implicit_emotion, split.protocol: fixed, train.seeds: [0]}

# As in paper.yaml (docs/paper.md), with the names of the runs as the sources.
tables:
  headline:
    columns: {MUStARD: mustard, Friends: friends, 209 clips: video}
    metrics: {f1_weighted: F1, auc_matched: matched AUC}
    rows: [cuci, pcmnet, {system: probe_text, name: Linear probe on text}, speaker_only]
  mustard:
    columns: {"": mustard}
    metrics: &scores [f1_weighted, auc, auc_matched]
    spread: interval
    rows:
      Models: [cuci, pcmnet]
      Baselines: [probe_text, svm_text]
      Shortcuts: [speaker_only, probe_context]
      Outside systems, zero-shot:
      - {system: claude-3.5-sonnet, name: Claude 3.5 Sonnet}
      - {system: llama-3-8b, name: Llama 3 8B}
  friends:
    columns: {"": friends}
    metrics: *scores
    spread: interval
    rows:
      Models: [cuci, pcmnet]
      Baselines: [probe_text, svm_text]
      Shortcuts: [chance, probe_context]
  video:
    columns: {"": video}
    metrics: *scores
    spread: interval
    rows:
      Models: [cuci, pcmnet]
      Baselines: [probe_all, probe_text, probe_audio, probe_video]
      Shortcuts: [speaker_only, format_only, laugh_only]
  starter:
    columns: {All: starter, Friends: starter_friends}
    metrics: {f1_weighted: F1, auc: AUC, auc_matched: matched AUC, ece: ECE}
    rows: [{system: starter, name: Starter}, {system: probe_text, name: "Linear probe on BERT, fitted on real lines"}]
  friends_sound:
    columns: {"": friends_sound}
    metrics: *scores
    spread: interval
    rows:
      The defaults: [cuci, pcmnet, {system: torr, from: friends_torr}, probe_all, svm_all]
      strongest:
      - {system: cuci, from: friends_strongest, name: "CUCI-Net, strongest"}
      - {system: pcmnet, from: friends_strongest, name: "PC-MNet, strongest"}
      - {system: probe_all, from: friends_strongest, name: "Linear probe, strongest"}
      - {system: svm_all, from: friends_strongest, name: "SVM, strongest"}
      Shortcuts: [chance, probe_context, format_only]
  robustness: {columns: {"": robustness}, metrics: [f1_weighted]}
  cuci_ablations: {columns: {"": cuci_ablations}, metrics: [f1_weighted, auc_matched]}
  pcmnet_ablations: {columns: {"": pcmnet_ablations}, metrics: [f1_weighted, auc_matched]}
  by_show: {columns: {"": by_show}, metrics: *scores, spread: interval, rows: [cuci, pcmnet, probe_text]}
  mustard_sound:
    columns: {"": mustard_sound}
    metrics: *scores
    spread: interval
    rows:
      Models: [cuci, pcmnet]
      Baselines: [probe_all, probe_text, probe_audio, svm_all]
      Shortcuts: [shortcuts_all, speaker_only, format_only, probe_context]
  pcmnet_paper:
    columns: {"": mustard_sound}
    metrics: &published [f1_macro, accuracy, auc, auc_matched]
    spread: interval
    rows:
    - {system: pcmnet, from: pcmnet_paper, name: The paper's recipe}
    - {system: pcmnet, name: The defaults}
  cuci_paper:
    columns: {"": mustard_friends}
    metrics: *published
    spread: interval
    rows:
    - {system: cuci, from: cuci_paper, name: The paper's recipe}
    - {system: cuci, name: The defaults}
  other_tasks:
    columns: {Sentiment: sentiment, Emotion: emotion}
    metrics: [f1_weighted]
    rows: [cuci, pcmnet, probe_all, svm_all, chance]
