# Tables 2 to 5 of CUCI-Net's paper.
title: CUCI-Net's ablations
models: [cuci]
variants:
  no role embeddings: {cuci.role_embeddings: false}
  no dual experts: {cuci.dual_experts: false}
  shared branches: {cuci.shared_branches: true}
  no audio-video pair: {cuci.pairs: [ta, tv]}
  no text-video pair: {cuci.pairs: [ta, av]}
  no text-audio pair: {cuci.pairs: [tv, av]}
  no local cue: {cuci.local_cue: false}
  no global cue: {cuci.global_cue: false}
  no guidance: {cuci.guidance: false}
  no adaptive aggregation: {cuci.adaptive_aggregation: false}
