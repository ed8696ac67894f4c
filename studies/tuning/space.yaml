# What `deadpan tune` searches: `choices`, or `low` and `high`. Params of other models are passed over.
train.lr: {low: 2.0e-5, high: 1.0e-3, log: true}
train.input_dropout: {low: 0.0, high: 0.6}
train.weight_decay: {low: 1.0e-3, high: 1.0, log: true}
model.layers: {low: 1, high: 4}
cuci.dropout: {low: 0.1, high: 0.5}
cuci.nonverbal_lr: {low: 3.0e-5, high: 3.0e-3, log: true}
pcmnet.dropout: {low: 0.1, high: 0.5}
pcmnet.warmup_epochs: {choices: [1, 3, 5]}
