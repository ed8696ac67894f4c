# Run it with --validation, so that no test sample steers a choice.
title: The defaults
variants:
  no modality dropout: {train.modality_dropout: 0}
  speaker and format balanced: {train.balance: [speaker, format]}
  one maximum: {models: [cuci], cuci.pooling: max, cuci.pool_over: dialogue}
