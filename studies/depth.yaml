# Figure 4 of CUCI-Net's paper.
title: CUCI-Net's interaction depth
models: [cuci]
variants:
  1 layer: {model.layers: 1}
  2 layers: {model.layers: 2}
  3 layers: {model.layers: 3}
  4 layers: {model.layers: 4}
  5 layers: {model.layers: 5}
  6 layers: {model.layers: 6}
