# `raw/` is neither a dep nor an out: DVC could delete clips that were an out, and gives `--temp` runs a stale dep.
# Instead ingest always runs, and its manifest changes only when the data does.
# It also writes each stage's stamp: the provenance of the code that the stage reaches, wherever that lies, of its
# libraries and of its local weights. So the code among the deps is there only for `dvc status` to show an edit.
stages:
  ingest:
    cmd: python -m pipeline.stages.ingest
    always_changed: true
    deps:
    - pipeline/stages/ingest.py
    - pipeline/config
    - pipeline/datasets
    - pipeline/media
    - pipeline/schema
    - pipeline/starter
    - pipeline/storage
    - pipeline/subtitles
    - pipeline/encoders/weights
    - pipeline/extraction
    - pipeline/stages/launching
    - models/__init__.py
    params:
    - data
    outs:  # kept while it runs: without the dataset, they are all that is known of it
    - features/samples.parquet:
        persist: true
    - features/dataset.json:
        persist: true
    - features/released:
        persist: true
    - features/given:
        persist: true
    - features/stamps:
        persist: true

  split:
    cmd: python -m pipeline.stages.split
    deps:
    - pipeline/stages/split.py
    - pipeline/splits
    - features/stamps/split.json
    - features/samples.parquet
    - features/dataset.json
    params:
    - split
    outs:
    - features/splits.parquet
    - features/receipts/split.json

  text:
    cmd: python -m pipeline.stages.text
    deps:
    - pipeline/stages/text.py
    - pipeline/extraction/text.py
    - pipeline/encoders/text
    - pipeline/encoders/fast
    - pipeline/encoders/extraction
    - features/stamps/text.json
    - features/samples.parquet
    - features/dataset.json
    - features/given
    params:
    - text
    - runtime.device
    - runtime.precision
    - runtime.tuned
    outs:
    - features/text
    - features/subwords.parquet
    - features/fixed/text
    - features/receipts/text.json

  audio:
    cmd: python -m pipeline.stages.audio
    deps:
    - pipeline/stages/audio.py
    - pipeline/extraction/speech.py
    - pipeline/encoders/speech
    - features/stamps/audio.json
    - features/samples.parquet
    - features/dataset.json
    params:
    - audio
    - runtime.device
    - runtime.precision
    - runtime.tuned
    outs:
    - features/audio
    - features/words.parquet
    - features/entries/audio
    - features/fixed/audio
    - features/receipts/audio.json

  detect:
    cmd: python -m pipeline.stages.detect
    deps:
    - pipeline/stages/detect.py
    - pipeline/extraction/people.py
    - pipeline/encoders/people
    - features/stamps/detect.json
    - features/samples.parquet
    - features/dataset.json
    params:
    - vision.fps
    - vision.detector
    - vision.detector_size
    - vision.min_score
    - vision.stand_ins
    - vision.people
    - vision.find_speaker
    - runtime.device
    - runtime.precision
    - runtime.tuned
    outs:
    - features/frames.parquet
    - features/boxes.parquet
    - features/entries/detect
    - features/fixed/detect
    - features/receipts/detect.json

  vision:
    cmd: python -m pipeline.stages.vision
    deps:
    - pipeline/stages/vision.py
    - pipeline/extraction/crops.py
    - pipeline/encoders/image
    - features/stamps/vision.json
    - features/samples.parquet
    - features/dataset.json
    - features/frames.parquet
    - features/boxes.parquet
    - features/fixed/detect
    params:
    - vision
    - runtime.device
    - runtime.precision
    - runtime.tuned
    outs:
    - features/vision
    - features/entries/vision
    - features/fixed/vision
    - features/receipts/vision.json

  align:
    cmd: python -m pipeline.stages.align
    deps:
    - pipeline/stages/align.py
    - pipeline/extraction/align.py
    - features/stamps/align.json
    - features/samples.parquet
    - features/dataset.json
    - features/released
    - features/given
    - features/text
    - features/audio
    - features/words.parquet
    - features/vision
    - features/fixed/text
    - features/fixed/audio
    - features/fixed/vision
    params:
    - align
    - text
    - runtime.device
    - runtime.precision
    - runtime.tuned
    outs:
    - features/aligned
    - features/entries/aligned
    - features/fixed/align
    - features/receipts/align.json

  train:
    matrix:
      model: ${models}
    cmd: python -m pipeline.stages.train ${item.model}
    deps:
    - pipeline/stages/train.py
    - pipeline/training
    - models/${item.model}
    - models/common
    - features/stamps/train@${item.model}.json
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
    - features/receipts/train@${item.model}.json

  baselines:
    cmd: python -m pipeline.stages.baselines
    deps:
    - pipeline/stages/baselines.py
    - pipeline/evaluation/baselines
    - features/stamps/baselines.json
    - features/samples.parquet
    - features/dataset.json
    - features/splits.parquet
    - features/aligned
    - features/audio
    params:
    - baselines
    - runtime.device
    - runtime.precision
    outs:
    - runs/baselines
    - features/receipts/baselines.json

  report:
    cmd: python -m pipeline.stages.report
    deps:
    - pipeline/stages/report.py
    - pipeline/evaluation
    - pipeline/reports
    - features/stamps
    - features/samples.parquet
    - features/dataset.json
    - features/splits.parquet
    - features/aligned
    - features/audio
    - features/words.parquet
    - features/subwords.parquet
    - features/frames.parquet
    - features/boxes.parquet
    - runs
    params:
    - models
    - report
    outs:
    - reports/summary.md:
        cache: false
    - reports/answers.json:
        cache: false
    - reports/provenance.json:
        cache: false
    - reports/full.md
    - reports/index.html
    - reports/details.json
    - reports/predictions.csv
    - reports/.paper.zip  # unpacked into reports/paper, where your own files are safe from DVC
    - reports/plots/loss
    - reports/plots/confusion
    - features/receipts/report.json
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
