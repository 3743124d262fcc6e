"""What the tuned GPU linkers share. They link the pieces of many documents in one go.

Each stage exists twice: in Triton (`fused`), and in batched PyTorch (`eager`) for a machine
without it. Axes are as in `documents`, counted over a whole batch, and `p` is its pieces.
"""
