"""The layers that readers are built from. Kernel selection stays inside the layers.

Shapes name their axes: `time` is the padded passage length (or that of either text, in a layer
that reads both alike), and `words` is the padded question length.
"""
