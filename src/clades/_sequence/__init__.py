"""Deep Lineage on arrays: clones as sequences over time, and the models that read them.

``records``, ``sequences`` and ``metrics`` do not import torch.
"""
