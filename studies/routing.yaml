# Figure 5 of CUCI-Net's paper. It is drawn only for a prior that was not trained on the label.
title: CUCI-Net's routing
models: [cuci]
variants:
  the paper's prior: {cuci.prior_weight: 0}
