# Each is tested against the first of `models` in params.yaml.
title: Comparators
variants:
  comparator: {models: [tfn, lmf, mult, misa, mag]}
