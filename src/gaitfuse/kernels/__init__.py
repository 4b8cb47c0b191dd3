"""Compiled CPU kernels for the networks' layers.

Kernels take float32 clips with channels last, (batch, time, height, width, channel), and know no architecture.
"""
