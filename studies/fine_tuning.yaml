# What trains text.dialogue_encoder. On a CPU, name a small one.
title: Fine-tuning
models: [cuci]
variants:
  text encoder trained: {cuci.finetune_text: true}
  rival: {models: [finetuned, mag]}
