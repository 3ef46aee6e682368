"""The paper's dynamic mode: small networks map each group's present counts to its rates.

By default they only refine the smooth fit: `start` imitates it and `newton` adjusts the output layers. `adamw` trains
every weight, as the paper does.
"""
