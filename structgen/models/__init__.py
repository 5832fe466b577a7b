"""The networks, in Flax. Shapes are written (batch, length, width).

Each projection of each layer is its own 2-D matrix. Adafactor scales, clips and factors every
array by itself, so fusing them would change training without changing any gradient.
"""
