"""A site whose embeddings are drawn at random, so that tests know every truth and embed nothing."""

from dataclasses import replace

import numpy as np

from gaitfuse import Recognizer, Walk
from gaitfuse.simulation.walkers import simulate_person

CAMERAS = ("door", "hall", "yard")
_BODY = simulate_person(0, seed=7, frames=20)[2].silhouettes


def _direction(*seed, axes=slice(0, 48)):
    vector = np.zeros(128)
    vector[axes] = np.random.default_rng(seed).normal(size=len(vector[axes]))
    return vector / np.linalg.norm(vector)


class SiteEngine:
    """An embedding is the person, plus the camera, plus the outfit, plus noise. A walk's corner says which."""

    card, shape = None, (2, 64)

    def __init__(self, fingerprint):
        self.fingerprint = fingerprint

    def embed(self, walks):
        for walk in walks:
            person, camera, take, outfit = walk.silhouettes[0, 0, :4].tolist()
            vector = _direction(1, person) + 1.2 * _direction(2, camera, axes=slice(None))
            vector += 0.35 * _direction(3, person, camera, take, axes=slice(None))
            vector += 0.5 * _direction(4, person, camera, axes=slice(48, 52))
            vector += 1.5 * outfit * _direction(5, person, axes=slice(52, 55))
            yield vector.reshape(self.shape).astype(np.float32)


def site_recognizer(fingerprint="a model without thresholds"):
    return Recognizer(SiteEngine(fingerprint))


def site_walks(people, cameras=CAMERAS, takes=(0, 1), *, outfit=0, labelled=True):
    walks = []
    for person, camera, take in ((a, b, c) for a in people for b in cameras for c in takes):
        silhouettes = _BODY.copy()
        silhouettes[0, 0, :4] = person, CAMERAS.index(camera), take, outfit
        walk = Walk(silhouettes, person=f"p{person}", view=camera, source=f"p{person}/{camera}/{take}")
        walks.append(walk if labelled else replace(walk, person=""))
    return walks


def enrol(gallery, people, cameras=("door",), takes=(0, 1)):
    for person in people:
        gallery.enroll(f"p{person}", site_walks([person], cameras, takes), chosen=True)
