# `raw/` is neither a dep nor an out: DVC could delete clips that were an out, and gives `--temp` runs a stale dep.
# Instead ingest always runs, and its manifest changes only when the data does.
stages:
  ingest:
    cmd: python -m pipeline.stages.ingest
    always_changed: true
    deps:
    - pipeline/stages/ingest.py
    - pipeline/__init__.py
    - pipeline/core
    - pipeline/datasets
    - pipeline/preflight.py
    - pipeline/extract/file_format.py
    - pipeline/extract/media.py
    - models/__init__.py
    params:
    - data
    outs:
    - features/samples.parquet
    - features/dataset.json
    - features/released

  split:
    cmd: python -m pipeline.stages.split
    deps:
    - pipeline/stages/split.py
    - pipeline/__init__.py
    - pipeline/core
    - pipeline/evaluation/folds.py
    - pipeline/evaluation/protocols.py
    - features/samples.parquet
    - features/dataset.json
    params:
    - split
    outs:
    - features/splits.parquet

  text:
    cmd: python -m pipeline.stages.text
    deps:
    - pipeline/stages/text.py
    - pipeline/__init__.py
    - pipeline/core
    - pipeline/extract/bert.py
    - pipeline/extract/subwords.py
    - pipeline/extract/engine.py
    - pipeline/extract/fused.py
    - pipeline/extract/pretrained.py
    - pipeline/extract/provenance.py
    - pipeline/extract/weights.py
    - pipeline/extract/work.py
    - features/samples.parquet
    - features/dataset.json
    params:
    - text
    - runtime.device
    - runtime.precision
    outs:
    - features/text
    - features/subwords.parquet

  audio:
    cmd: python -m pipeline.stages.audio
    deps:
    - pipeline/stages/audio.py
    - pipeline/__init__.py
    - pipeline/core
    - pipeline/extract/wav2vec.py
    - pipeline/extract/word_times.py
    - pipeline/extract/media.py
    - pipeline/extract/engine.py
    - pipeline/extract/fused.py
    - pipeline/extract/pretrained.py
    - pipeline/extract/provenance.py
    - pipeline/extract/weights.py
    - pipeline/extract/work.py
    - features/samples.parquet
    - features/dataset.json
    params:
    - audio
    - runtime.device
    - runtime.precision
    outs:
    - features/audio
    - features/words.parquet

  detect:
    cmd: python -m pipeline.stages.detect
    deps:
    - pipeline/stages/detect.py
    - pipeline/__init__.py
    - pipeline/core
    - pipeline/extract/people.py
    - pipeline/extract/yolo.py
    - pipeline/extract/yolo_layers.py
    - pipeline/extract/detr.py
    - pipeline/extract/media.py
    - pipeline/extract/engine.py
    - pipeline/extract/fused.py
    - pipeline/extract/pretrained.py
    - pipeline/extract/provenance.py
    - pipeline/extract/weights.py
    - pipeline/extract/work.py
    - features/samples.parquet
    - features/dataset.json
    params:
    - vision.fps
    - vision.detector
    - vision.detector_size
    - vision.min_score
    - vision.stand_ins
    - runtime.device
    - runtime.precision
    outs:
    - features/frames.parquet
    - features/boxes.parquet

  vision:
    cmd: python -m pipeline.stages.vision
    deps:
    - pipeline/stages/vision.py
    - pipeline/__init__.py
    - pipeline/core
    - pipeline/extract/crops.py
    - pipeline/extract/clip.py
    - pipeline/extract/dino.py
    - pipeline/extract/vit.py
    - pipeline/extract/media.py
    - pipeline/extract/engine.py
    - pipeline/extract/fused.py
    - pipeline/extract/pretrained.py
    - pipeline/extract/provenance.py
    - pipeline/extract/weights.py
    - pipeline/extract/work.py
    - features/samples.parquet
    - features/dataset.json
    - features/frames.parquet
    - features/boxes.parquet
    params:
    - vision
    - runtime.device
    - runtime.precision
    outs:
    - features/vision

  align:
    cmd: python -m pipeline.stages.align
    deps:
    - pipeline/stages/align.py
    - pipeline/__init__.py
    - pipeline/core
    - pipeline/extract/alignment.py
    - pipeline/extract/subwords.py
    - features/samples.parquet
    - features/dataset.json
    - features/released
    - features/text
    - features/audio
    - features/words.parquet
    - features/vision
    params:
    - align
    outs:
    - features/aligned

  train:
    matrix:
      model: ${models}
    cmd: python -m pipeline.stages.train ${item.model}
    deps:
    - pipeline/stages/train.py
    - pipeline/__init__.py
    - pipeline/core
    - pipeline/preflight.py
    - pipeline/training
    - pipeline/evaluation/folds.py
    - pipeline/evaluation/results.py
    - pipeline/extract/bert.py
    - pipeline/extract/subwords.py
    - pipeline/extract/engine.py
    - pipeline/extract/fused.py
    - pipeline/extract/pretrained.py
    - pipeline/extract/weights.py
    - pipeline/extract/work.py
    - models/__init__.py
    - models/common
    - models/${item.model}
    - features/samples.parquet
    - features/dataset.json
    - features/splits.parquet
    - features/aligned
    params:
    - model
    - train
    - ${item.model}
    - runtime.device
    - runtime.precision
    outs:
    - runs/${item.model}

  baselines:
    cmd: python -m pipeline.stages.baselines
    deps:
    - pipeline/stages/baselines.py
    - pipeline/__init__.py
    - pipeline/core
    - pipeline/evaluation/baselines.py
    - pipeline/evaluation/folds.py
    - pipeline/evaluation/results.py
    - features/samples.parquet
    - features/dataset.json
    - features/splits.parquet
    - features/aligned
    outs:
    - runs/baselines

  report:
    cmd: python -m pipeline.stages.report
    deps:
    - pipeline/stages/report.py
    - pipeline/__init__.py
    - pipeline/core
    - pipeline/evaluation
    - pipeline/preflight.py
    - pipeline/reports
    - models/__init__.py
    - features/samples.parquet
    - features/dataset.json
    - features/splits.parquet
    - features/aligned
    - features/audio
    - features/words.parquet
    - features/frames.parquet
    - runs
    params:
    - models
    - report
    outs:
    - reports/summary.md:
        cache: false
    - reports/predictions.csv:
        cache: false
    - reports/details.json:
        cache: false
    - reports/index.html:
        cache: false
    - reports/plots:
        cache: false
    metrics:
    - reports/metrics.json:
        cache: false

plots:
- reports/plots/loss:
    template: simple
    x: epoch
    y:
    - train
    - valid
    y_label: task loss
- reports/plots/confusion:
    template: confusion
    x: prediction
    y: label
