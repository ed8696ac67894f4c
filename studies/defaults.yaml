# Run it with --transfer or --validation, so that no test sample steers a choice.
title: The defaults
variants:
  no context dropout: {train.context_dropout: 0}
  no modality dropout: {train.modality_dropout: 0}
  a random start: {cuci.line_first: false, pcmnet.zero_biases: false}
  the published contrastive loss:
    models: [pcmnet]
    pcmnet: {centre_contrast: false, temperature: 0.07, task_weight: 0.2, contrastive_weight: 0.8}
  speaker and format balanced: {train.balance: [speaker, format]}
  one maximum: {models: [cuci], cuci.pooling: max, cuci.pool_over: dialogue}
at_test:
  no context: {without: [context]}
