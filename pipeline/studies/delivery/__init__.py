"""`deadpan delivery`: the probe and the trained models, run with inputs left out, swapped and resynthesised."""
