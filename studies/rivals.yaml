# The systems that the two papers compare with. Every model gets the same two tries in each fold.
title: The papers' rivals
candidates:
- {train.lr: 2.0e-4}
- {train.lr: 6.0e-4}
variants:
  rival: {models: [tfn, lmf, mult, misa, dmd, dlf, mfmb, fmtl, mcl, mosarcation, icon, torr]}
  rival with warm-up: {models: [hkt, ps2ri], train.warmup_share: 0.07}  # of the rate, as in their authors' code
