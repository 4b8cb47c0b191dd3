"""Compiled CPU kernels for the networks' layers, and the rewrites that put them into a plain module.

Kernels take float32 clips with channels last, (batch, time, height, width, channel), and know no architecture.
"""
