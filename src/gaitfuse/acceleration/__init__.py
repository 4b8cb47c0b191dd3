"""Our layers, rewritten to run on the CPU kernels. A layer that the kernels would compute differently is left alone."""
