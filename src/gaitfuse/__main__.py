"""`python -m gaitfuse`, and so `torchrun -m gaitfuse`."""

from gaitfuse.cli import main

main()
