"""Draw the README's picture: `python tools/draw_walkers.py docs/walkers.png`."""

import sys

import cv2
import numpy as np

from gaitfuse.reports.sheets import strip
from gaitfuse.simulation.walkers import simulate_person

walks = [simulate_person(person, frames=14)[view] for person, view in enumerate((2, 1, 0, 7))]
cv2.imwrite(sys.argv[1], np.hstack([strip(walk, 3) for walk in walks])[..., ::-1])
