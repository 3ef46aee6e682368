"""Deep Lineage on arrays: clones as sequences over time, and the models that read them.

``records``, ``matrices``, ``sequences`` and ``metrics`` do not import torch.
"""
