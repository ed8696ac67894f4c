# Table II of PC-MNet's paper. Its single modalities are in the study `modalities`.
title: PC-MNet's ablations
models: [pcmnet]
variants:
  graph features fused directly: {pcmnet.direct_fusion: true}
  one tripartite graph: {pcmnet.tripartite: true}
  dot-product attention: {pcmnet.polarity_attention: false}
  no atomic module: {pcmnet.atomic: false}
  no context graph: {pcmnet.context_graph: false}
  no contrastive loss: {pcmnet.contrastive_weight: 0, pcmnet.task_weight: 1}
  no valence warm-up: {pcmnet.warmup_epochs: 0}
