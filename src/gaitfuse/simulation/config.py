"""The simulator's settings: how people, outfits, walks, cameras and errors are distributed.

Body lengths are shares of stature, angles are radians, and the camera's lengths are metres. The fixed shape of the
body, which nothing samples, is in skeleton.py and body.py.
"""

from math import tau
from typing import NamedTuple

from gaitfuse.simulation.distributions import Chance, LogNormal, Normal, Skewed, Sometimes, Uniform

VERSION = 1
"""Raise it whenever a seed gives other walks than before, so that stored simulated data is made again."""
FPS = 25.0


class Population:
    """What identifies a person. Proportions centre on Drillis and Contini's."""

    bulk = LogNormal(0.97, 0.11)
    """A factor on every girth."""
    taper = Normal(0, 1)
    """Positive for wide shoulders and narrow hips, and negative for the reverse."""
    stature, stature_per_taper = Normal(1.72, 0.07), 0.04
    """In metres."""

    thigh = Normal(0.232, 0.008)
    shank = Normal(0.232, 0.008)
    foot = Normal(0.142, 0.007)
    trunk = Normal(0.305, 0.01)
    neck = Normal(0.112, 0.008)
    upper_arm = Normal(0.172, 0.007)
    forearm = Normal(0.146, 0.007)
    head, head_shrinkage = LogNormal(1.02, 0.05), 0.7
    """A factor on the head's size, and the power of stature by which a tall person's head is a smaller share."""
    shoulder_width, shoulder_width_per_taper = Normal(0.103, 0.005), 0.005
    shoulder_drop = Normal(0.02, 0.007)
    hip_width, hip_width_per_taper = Normal(0.05, 0.003), -0.002

    # Half the depth and half the width.
    chest = LogNormal((0.07, 0.088), 0.06)
    waist = LogNormal((0.063, 0.081), 0.07)
    seat, seat_per_taper = LogNormal((0.068, 0.098), 0.05), -0.04
    leg_girth = LogNormal(1, 0.06)
    arm_girth = LogNormal(1, 0.07)
    bulk_powers = {"shoulder_width": 0.4, "hip_width": 0.5, "waist": 1.4, "seat": 0.9, "leg_girth": 0.8}
    """How these grow with bulk. The chest and the arms grow in proportion."""

    lean = Normal(0.025, 0.04)
    stoop = Normal(0.12, 0.12)
    head_forward = Normal(0.25, 0.16)
    sway_back = Normal(0.006, 0.007)
    side_lean = Normal(0, 0.015)

    curve_weights = Normal(0, 1.25)
    """Of the principal components of the motion capture's joint curves."""
    leg_swing = LogNormal(1, 0.024)
    # Each pair is what both sides share, then what each side has of its own.
    arm_swing, arm_swing_asymmetry = LogNormal(0.9, 0.3), LogNormal(1, 0.2)
    arm_spread, arm_spread_asymmetry = Normal(0.12, 0.04), Normal(0, 0.015)
    forearm_spread, forearm_spread_asymmetry = Normal(0.07, 0.09), Normal(0, 0.03)
    toe_out, toe_out_asymmetry = Normal(0.12, 0.1), Normal(0, 0.04)
    step_width = Normal(0.034, 0.009)
    knee_width = Normal(0, 0.006)
    sway = LogNormal(0.012, 0.35)
    roll = Normal(0.015, 0.015)
    hip_turn = LogNormal(0.08, 0.35)
    shoulder_turn = LogNormal(0.07, 0.45)
    stride_seconds = Normal(1.08, 0.07)


class Outfits:
    coat = Chance(0.45)
    coat_padding, shirt_padding = Uniform(0.008, 0.03), Uniform(0.002, 0.012)
    coat_drape, shirt_drape = Uniform(0.6, 1), Uniform(0, 0.9)
    """How far the cloth bridges the waist, from 0 to 1."""
    slack, most_coat_slack, most_shirt_slack = Skewed(1, power=1.5), 0.028, 0.008
    hang = Normal(0, 0.5)
    """Whether the slack is in front or behind."""
    long_coat_chance, long_shirt_chance = 0.45, 0.1
    long_hem, short_hem = Uniform(0.06, 0.27), Uniform(-0.02, 0.07)
    """Below the hips."""
    flare = Uniform(-0.004, 0.016)
    collar = Uniform(0, 0.025)
    hood = Sometimes(0.4, Uniform(0.03, 0.055))
    hood_up = Sometimes(0.12, Uniform(0.008, 0.02))
    trousers = Skewed(0.016)
    cuffs = Skewed(0.02)
    shoes = Uniform(0.016, 0.027)
    hair = Skewed(0.012)
    long_hair = Sometimes(0.3, Uniform(0.04, 0.15))
    bun = Sometimes(0.12, Uniform(0.015, 0.035))
    change = Chance(1 / 3)
    """For each walk of the training stream, that it is in another outfit than the person's usual one."""


class ArmPose(NamedTuple):
    """The angles at which a busy arm is held."""

    upper_arm: float
    forearm: float
    arm_spread: float
    forearm_spread: float


class Walks:
    """How one walk differs from the same person's next."""

    speed = Normal(0.2, 0.45)
    """0 is the person's own pace, and 1 is fast."""
    curve_weights = Normal(0, 0.4)
    arm_vigour, arm_vigour_asymmetry = LogNormal(1, 0.15), LogNormal(1, 0.12)
    slouch = Normal(0, 0.02)
    gaze = Normal(0, 0.1)
    phase = Uniform(0, tau)

    hand_use_chances = {"free": 0.72, "calling": 0.08, "texting": 0.08, "pockets": 0.06, "handbag": 0.06}
    both_hands_texting, both_hands_in_pockets = Chance(0.6), Chance(0.7)
    arm_poses = {
        "calling": ArmPose(0.55, 2.95, 0.3, -0.45),
        "texting": ArmPose(0.05, 1.75, 0.1, -0.55),
        "pockets": ArmPose(-0.3, 0.65, 0.2, -0.35),
        "handbag": ArmPose(-0.05, 0.1, 0.13, 0.1),
    }
    handbag = Uniform(0.04, 0.09)
    backpack = Sometimes(0.14, Uniform(0.035, 0.08))


class Motion:
    # A segment's resting angle holds the error of placing markers: it tips the legs forwards, and spreads people apart.
    leg_rest_error = 0.04
    rest_spread_kept = (0.5, 0.5, 0.5, 0.8, 0.8)
    """For the thigh, shank, foot, upper arm and forearm."""

    stride_length, stride_length_per_speed = 0.78, 0.1
    log_stride_seconds_per_speed = -0.15
    lean_per_speed = 0.025

    # Three slow waves keep any two strides from being quite alike.
    wave_rates = (1.3, 0.9, 1.7)
    """In radians a second."""
    phase_wave, leg_swing_wave, arm_swing_wave, lean_wave, gaze_wave = 0.12, 0.04, 0.15, 0.015, 0.06


class Cameras:
    """From level and far to steep and close."""

    nearest, distance_base, distance_power = 2.3, Uniform(1, 2), 2.6
    """The distance is `nearest * base ** power`."""
    azimuth = Uniform(0, tau)
    """At 0 the walker comes towards the camera."""
    low, low_elevation, high_elevation = Chance(0.3), Uniform(0.8, 1.8), Uniform(1.8, 3.4)
    roll = Normal(0, 0.045)
    aspect = LogNormal(1, 0.025)
    aim = Normal(0, 0.2)
    """How far along the path it points, as a share of its distance."""
    focal_pixels, image_centre = 1000, (960, 540)


class Segmenters:
    """Masks are smooth, as a network's are, or ragged, as those of background subtraction are."""

    ragged = Chance(0.22)
    ragged_blur, smooth_blur = Uniform(0.4, 1.0), Uniform(0.7, 1.9)
    smooth_blur_stretch = Uniform(1, 1.6)
    """How much more a network's masks are blurred downwards than across."""
    threshold = Uniform(0.3, 0.52)
    ripple, ripple_pixels = Uniform(0.02, 0.12), 4
    grain, grain_pixels = Uniform(0.05, 0.22), 0.9
    holes = Skewed(1)
    camouflage = Sometimes(0.35, Uniform(0.3, 1))
    """A band of the body has the background's colour."""
    camouflage_top, camouflage_height = Skewed(0.7, low=0.02), Skewed(0.28, low=0.07)
    shadow, shadow_slant = Sometimes(0.4, Uniform(0.03, 0.25)), 0.1
    cut_off, cut_late = Sometimes(0.2, Uniform(0.05, 0.8)), Chance(0.5)
    """The share of the body that is hidden from below at one end of the walk, and which end that is."""


class PoseModels:
    visibility_style = Chance(0.5)
    """The confidence style: some pose models score only whether a limb is in sight, and others how sure they are."""
    confidence, confidence_of_joint = Uniform(0.75, 1), Normal(0, 0.04)
    visibility_drop, certainty_drop = Uniform(0.8, 2), Uniform(0, 1)
    """In each style, a factor on what a hidden joint's confidence loses."""
    jitter = LogNormal(0.005, 0.4)
    joint_bias = Normal(0, 0.005)
    hip_offset = Normal((0.005, -0.027), 0.005)
    """Forwards and up from the true joint."""
    far_arm_pull = Uniform(0, 0.6)
    """How far a hidden arm is drawn towards the one in sight."""
    leg_swaps = Uniform(0, 0.08)

    # For each COCO joint.
    difficulty = (0.5, 0.5, 0.5, 0.5, 0.5, 1, 1, 1.3, 1.3, 1.6, 1.6, 1.5, 1.5, 1.3, 1.3, 1.4, 1.4)
    far_side_occlusion = (0.3, 0.6, 0.6, 0.8, 0.8, 0.4, 0.4, 1, 1, 1, 1, 0.4, 0.4, 0.3, 0.3, 0.15, 0.15)


class Laboratory:
    """The simulated data sets: fixed cameras and one segmenter, whose errors are mild."""

    view_error_degrees = 4
    traits = {
        "distance": 7.0,
        "elevation": 2.0,
        "camera_roll": 0.0,
        "aspect": 1.0,
        "aim": 0.0,
        "blur": 1.0,
        "blur_stretch": 1.0,
        "threshold": 0.45,
        "grain": 0.03,
        "holes": 0.0,
        "camouflage": 0.0,
        "shadow": 0.0,
        "cut_off": 0.0,
        "jitter": 0.004,
    }
