"""The simulator's settings: how people, outfits, walks, cameras and errors are distributed.

Body lengths are shares of stature, angles are radians, and the camera's lengths are metres. The fixed shape of the
body and of what it wears, which nothing samples, is in skeleton.py, body.py and accessories.py.
"""

from math import tau
from typing import NamedTuple

from gaitfuse.simulation.distributions import Chance, LogNormal, Normal, Skewed, Sometimes, Uniform

VERSION = 2
"""Raise it whenever a seed gives other walks than before, so that stored simulated data is made again."""
FPS = 25.0


class Population:
    """What identifies a person. How proportions vary together is in proportions.json, and motion in motion.json."""

    female = Chance(0.5)
    stature, stature_if_female = Normal(1.76, 0.075), -0.13
    """In metres."""
    least_body_mass_index, body_mass_index_excess = 14, LogNormal(9, 0.4)
    adolescent, elder = Sometimes(0.08, Uniform(0.3, 1)), Sometimes(0.12, Uniform(0.3, 1))
    """How far the build is from a young adult's, from 0 to 1. The survey measured soldiers only."""
    adolescent_factors = {"stature": 0.88, "body_mass_index": 0.87, "head": 1.03, "chest": 0.96, "arm_girth": 0.95}
    elder_factors = {"stature": 0.97, "neck": 0.92, "chest": 1.03, "waist": 1.1, "leg_girth": 0.93, "arm_girth": 0.94}
    elder_shifts = {"lean": 0.07, "stoop": 0.25, "head_forward": 0.25, "step_width": 0.008}
    elder_speed = -1.5

    average_build = (1.7, 23)
    """The stature and body mass index at which, midway between the sexes, the proportions are these."""
    proportions: dict[str, float | tuple[float, ...]] = {
        "thigh": 0.229,
        "shank": 0.243,
        "foot": 0.146,
        "trunk": 0.299,
        "neck": 0.11,
        "upper_arm": 0.167,
        "forearm": 0.144,
        "head": 1.03,  # a factor, as the girths are
        "shoulder_width": 0.102,
        "shoulder_drop": 0.026,
        "hip_width": 0.05,
        "chest": (0.07, 0.085),  # half the depth and half the width
        "waist": (0.062, 0.079),
        "seat": (0.068, 0.096),
        "leg_girth": (1, 1, 0.98),  # thigh, knee and calf
        "arm_girth": 1,
    }
    """Set to match real silhouettes, since the drawn body is not measured as a real one is."""
    proportion_weights, independent_proportions = Normal(0, 1.1), Normal(0, 0.015)

    lean = Normal(-0.035, 0.042)
    stoop = Normal(0.04, 0.11)
    head_forward = Normal(0.24, 0.15)
    sway_back = Normal(0.006, 0.007)
    side_lean, shoulder_roll, head_roll = Normal(0, 0.013), Normal(0, 0.022), Normal(0, 0.035)

    speed = Normal(0, 0.3)
    """A habit, on the scale of `Walks.speed`."""
    curve_weights = Normal(0, 1.05)
    """In the motion capture's own deviations."""
    leg_swing = LogNormal(1, 0.02)
    # Each pair is what both sides share, then what each side has of its own.
    arm_swing, arm_swing_asymmetry = LogNormal(0.92, 0.08), LogNormal(1, 0.1)
    arm_spread, arm_spread_asymmetry = Normal(0.14, 0.04), Normal(0, 0.015)
    forearm_spread, forearm_spread_asymmetry = Normal(0.03, 0.075), Normal(0, 0.03)
    toe_out, toe_out_asymmetry = Normal(0.12, 0.1), Normal(0, 0.04)
    step_width, knee_width = Normal(0.033, 0.008), Normal(0.003, 0.006)
    step_width_per_thigh_girth = 0.025
    arm_spread_per_chest, forearm_spread_per_seat = 2.5, 4
    """Arms hang clear of the body: these are radians for each share of stature by which it outgrows the shoulders."""
    stride_seconds = LogNormal(1.08, 0.06)
    """At the average stature. Like a pendulum's period, it grows with the square root."""


class Outfits:
    coat = Chance(0.42)
    coat_padding, shirt_padding = Skewed(0.024, low=0.006, power=1.4), Uniform(0.001, 0.01)
    coat_drape, shirt_drape = Uniform(0.7, 1), Uniform(0.1, 1)
    """How far the cloth bridges the waist, from 0 to 1."""
    slack, most_coat_slack, most_shirt_slack = Skewed(1, power=1.7), 0.026, 0.009
    hang = Normal(0, 0.6)
    """Whether the slack is in front or behind."""
    coat_hem, shirt_hem = Skewed(0.3, low=-0.02, power=2.2), Uniform(-0.04, 0.06)
    long_garment = Sometimes(0.08, Uniform(0.1, 0.44))
    """A skirt, a dress or a robe. Hems are measured down from the hips."""
    flare, coat_tail = Uniform(-0.004, 0.012), Sometimes(0.15, Uniform(0.005, 0.05))
    sleeve, sleeve_slack = Uniform(0.1, 1.5), Skewed(0.008)
    """The share of the arm that a shirt covers, and how loosely."""
    yoke, collar, scarf = Uniform(-0.002, 0.018), Uniform(0, 0.022), Sometimes(0.06, Uniform(0.045, 0.07))
    hood, hood_up = Sometimes(0.35, Uniform(0.03, 0.055)), Sometimes(0.08, Uniform(0.008, 0.02))
    folds, fold_count, coat_folds = Normal(0, 0.0025), 32, 1.6
    """The weights of smooth lumps on a mesh, and a factor on them for a coat."""
    trousers, cuffs, cuffs_per_trousers = Skewed(0.016, power=1.5), Skewed(0.01), Uniform(0.3, 1.2)
    shorts = Chance(0.1)
    shoes, boots = Uniform(0.016, 0.026), Sometimes(0.08, Uniform(0.04, 0.16))


class Hair:
    volume, volume_by_axis = Skewed(0.015, low=0.003), LogNormal((1, 0.7, 0.9), 0.3)
    fringe = Skewed(0.016)
    long, long_shape = Sometimes(0.28, Uniform(0.03, 0.19)), LogNormal(1, 0.2)
    ponytail, bun = Sometimes(0.1, Uniform(0.04, 0.15)), Sometimes(0.07, Uniform(0.015, 0.03))
    tie_angle = Uniform(-0.4, 1)
    hat, peak = Sometimes(0.07, Uniform(0, 0.025)), Sometimes(0.04, Uniform(0.02, 0.04))
    brim = Sometimes(0.015, Uniform(0.07, 0.1))


class Luggage:
    satchel, satchel_place = Sometimes(0.1, Uniform(0.045, 0.095)), Normal((-0.2, 0.2), 0.5)
    """Its size; then how far round the hips it hangs, forwards from the side, and how high in twentieths of stature."""
    suitcase = Sometimes(0.01, Uniform(0.11, 0.18))
    shape = LogNormal(1, 0.17)
    backpack_drop = Normal(0.01, 0.025)


class Meshes:
    bodies = 1000
    """Of each build, to which the linear model is fitted."""
    phenotypes = {"gender": (0, 0.25), "age": (0.6, 1), "height": (0.2, 0.6), "muscle": (0.1, 0.9)}
    """Ranges of Anny's parameters. The others run from 0 to 1, and the female build's gender down from 1."""
    local_changes = (
        "(arm|leg)-(fat|muscle|shoulder-muscle|scale-depth|scale-horiz)|circ|^breast|^buttocks|^stomach-(preg|tone)"
        "|^pelvis|^(hip|torso|neck|head)-(scale-depth|scale-horiz|back|fat|muscle|vshape|waist|double)"
        "|^head-scale-vert|^chin-(height|prom)|^forehead-(scale|trans|nubian)|shoulder-dist|^nose-scale-depth"
    )
    local_change = Normal(0, 0.3)
    girth_factors = (0.97, 1.04, 0.97, 1.1, 0.97, 1.08, 0.95, 0.93, 0.93, 1, 0.94, 1)
    """On `girths`, so that the mean silhouettes match real ones."""
    quirks, quirk = 24, Normal(0, 1)
    """The main ways in which bodies with the same girths differ, and their weights."""


class ArmPose(NamedTuple):
    """The angles at which a busy arm is held."""

    upper_arm: float
    forearm: float
    arm_spread: float
    forearm_spread: float
    swing: float = 0.15
    """The share of its free swing that is left."""


class Walks:
    """How one walk differs from the same person's next."""

    speed, unusual_pace, unusual_speed = Normal(0, 0.3), Chance(0.28), Uniform(-2.1, 1.3)
    """0 is the person's own pace, 1 is fast, and -2 is a slow stroll."""
    curve_weights = Normal(0, 1.1)
    """In the deviations of one person's trials, which were captured on one day."""
    arm_vigour = LogNormal(1, 0.1)
    rests = {
        "step_width": Normal(0, 0.008),
        "toe_out": Normal(0, 0.03),
        "arm_spread": Normal(0, 0.015),
        "forearm_spread": Normal(0, 0.03),
        "lean": Normal(0, 0.018),
        "side_lean": Normal(0, 0.008),
        "shoulder_turn": Normal(0, 0.035),
        "shoulder_roll": Normal(0, 0.012),
        "head_roll": Normal(0, 0.03),
        "head_turn": Normal(0, 0.08),
    }
    """Shifts of these channels' curves."""
    gaze, looking_down = Normal(-0.03, 0.08), Sometimes(0.15, Uniform(0.1, 0.4))
    looking_aside = Sometimes(0.2, Uniform(-1.1, 1.1))
    phase = Uniform(0, tau)

    hand_use_chances = {
        "free": 0.7,
        "calling": 0.055,
        "texting": 0.055,
        "pockets": 0.06,
        "handbag": 0.055,
        "strap": 0.025,
        "carrying": 0.025,
        "behind": 0.01,
        "cane": 0.008,
        "crutches": 0.004,
        "frame": 0.003,
    }
    both_hands_chances = {"texting": 0.6, "pockets": 0.7, "carrying": 0.3, "behind": 1, "crutches": 1, "frame": 1}
    arm_poses = {
        "calling": ArmPose(0.55, 2.95, 0.3, -0.45),
        "texting": ArmPose(0.05, 1.75, 0.1, -0.55),
        "pockets": ArmPose(-0.3, 0.65, 0.2, -0.35),
        "handbag": ArmPose(-0.05, 0.1, 0.13, 0.1, swing=0.3),
        "strap": ArmPose(0.05, 2.6, 0.12, -0.3),
        "carrying": ArmPose(0, 1.5, 0.1, -0.15),
        "behind": ArmPose(-0.5, -0.25, 0.08, -0.6, swing=0.05),
        "cane": ArmPose(0.1, 0.6, 0.15, 0.12),
        "crutches": ArmPose(0.05, 0.6, 0.2, 0.15),
        "frame": ArmPose(0.3, 0.9, 0.15, 0.05, swing=0),
    }
    held_arm_error = Normal(0, 0.1)
    aid_speed, limp = Uniform(-3.2, -2), Uniform(0.1, 0.35)
    aid_leans = {"cane": 0.05, "crutches": 0.1, "frame": 0.22}
    aid_swing = 0.25
    """How far a cane or a crutch takes its arm forwards and back, with the opposite leg."""
    handbag = Uniform(0.04, 0.09)
    backpack = Sometimes(0.14, Uniform(0.035, 0.08))


class Motion:
    channels = (
        *("thigh", "shank", "foot", "upper_arm", "forearm"),  # swung forwards from straight down; a flat foot is at 0
        *("knee_width", "step_width", "toe_out", "arm_spread", "forearm_spread"),  # outwards
        *("sway", "hip_turn", "hip_roll", "pelvis_tilt", "lean", "side_lean", "shoulder_turn", "shoulder_roll"),
        *("head_forward", "head_roll", "nod", "head_turn"),
    )
    """What moves with each stride. Widths and the sway are in leg lengths; the trunk's are positive to the left."""
    harmonics = 4

    # A segment's resting angle holds the error of placing markers, which shifts it and spreads people apart.
    rest_shifts = (-0.015, -0.055, -0.04, 0.12, -0.05)
    rest_spread_kept = (0.5, 0.5, 0.4, 0.8, 0.8)
    """For the thigh, shank, foot, upper arm and forearm."""
    usual_speed = 1.45
    """On the scale of `Walks.speed`, from the motion capture's own pace: people in videos take longer steps."""
    asymmetry_kept = 0.7
    """The rest is the noise of a stride or two, and of the markers."""

    stride_length, stride_length_per_speed = 0.85, 0.1
    log_stride_seconds_per_speed = -0.15
    lean_per_speed = 0.015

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
    low, low_elevation, high_elevation = Chance(0.45), Uniform(0.7, 1.8), Uniform(1.8, 3.4)
    roll, crooked, crooked_roll = Normal(0, 0.025), Chance(0.3), 3.5
    aspect = LogNormal(1, 0.02)
    aim = Normal(0, 0.2)
    """How far along the path and how high it points, as shares of its distance."""
    barrel = Sometimes(0.4, Uniform(0.2, 1.2))
    """1 is a fisheye lens."""
    body_pixels, coarse, coarse_pixels = 96, Chance(0.25), Uniform(50, 90)
    """The body's height in the mask."""
    focal_pixels, image_centre = 1000, (960, 540)


class Segmenters:
    """Masks are smooth, as a network's are, or ragged, as those of background subtraction are."""

    ragged = Chance(0.4)
    ragged_blur, smooth_blur = Uniform(0.4, 1.2), Uniform(0.7, 1.9)
    smooth_blur_stretch = Uniform(1, 2.2)
    """How much more a network's masks are blurred downwards than across."""
    threshold, biased, biased_threshold = Normal(0.42, 0.05), Chance(0.15), Uniform(0.2, 0.65)
    ripple, ripple_pixels = Uniform(0.02, 0.14), 4
    grain, grain_pixels = Uniform(0.03, 0.22), 0.9
    holes = Skewed(1)
    shadow, shadow_side = Sometimes(0.35, Skewed(0.25, low=0.03)), Uniform(-1, 1)
    """A patch at the feet."""
    cast_shadow, cast_slant, cast_height = Sometimes(0.2, Skewed(0.7, low=0.08)), Normal(0, 1), Uniform(-0.2, 0.3)
    """The share of the body whose shadow on the floor joins the mask, and how that lies."""
    wall_shadow, wall_shadow_drop = Sometimes(0.12, Uniform(0.06, 0.24)), Uniform(-0.2, 0.2)


class Mishaps:
    """What goes wrong in one walk. Where a share of frames is meant, it is that walk's chance for each frame."""

    camouflage = Sometimes(0.3, Uniform(0.2, 1))
    """A band of the body has the background's colour."""
    camouflage_top, camouflage_height = Skewed(0.7, low=0.02), Skewed(0.28, low=0.07)
    network_loses_parts = Chance(0.15)
    lost_head, lost_feet = Sometimes(0.25, Skewed(0.9, low=0.1)), Sometimes(0.3, Skewed(0.9, low=0.1))
    loss_size = Uniform(0.025, 0.075)
    intruder, intruder_place = Sometimes(0.12, Skewed(0.7, low=0.1)), Normal(0, 0.13)
    """Something beside the body is taken for a part of it."""
    occluder = Sometimes(0.06, Uniform(0.1, 0.4))
    cut_off, cut_aside = Sometimes(0.18, Uniform(0.05, 0.9)), Sometimes(0.2, Uniform(-1, 1))
    """How much of the body is hidden from below, or from the left or the right, at one end of the walk."""
    cut_late = Chance(0.5)
    gross = ("lost_head", "lost_feet", "intruder", "occluder", "cut_off", "cut_aside", "cast_shadow", "wall_shadow")
    """Without these, a mask shows a whole body and nothing else."""


class PoseModels:
    visibility_style = Chance(0.45)
    """The confidence style: some pose models score only whether a limb is in sight, and others how sure they are."""
    confidence, confidence_of_joint = Uniform(0.7, 1), Normal(0, 0.04)
    visibility_drop, certainty_drop = Uniform(0.6, 2), Uniform(0, 1)
    """In each style, a factor on what a hidden joint's confidence loses."""
    jitter = LogNormal(0.005, 0.45)
    inaccuracy, joint_bias, joint_offset = LogNormal(1, 0.35), Normal(0, 0.004), Normal(0, 0.004)
    """Lasting errors: in the image, and on the body, alike on both sides. The first is a factor on both."""
    hip_offset, knee_drop = Normal((0.002, -0.014), 0.008), 0.007
    """From the true joints. The first is forwards and up."""
    far_arm_pull = Uniform(0, 0.7)
    """How far a hidden arm is drawn towards the one in sight."""
    leg_swaps, side_swaps = Skewed(0.55, power=1.5), Sometimes(0.15, Skewed(0.5))
    wild_joints, wild_error = Skewed(0.05), 0.05
    """The share of limb joints that land somewhere else, and about how far away."""
    omitted_below, omits_face = Sometimes(0.2, Uniform(0.1, 0.65)), Chance(0.03)
    """Some leave out the joints of which they are unsure, and some have no eyes or ears."""

    # For each COCO joint.
    difficulty = (0.5, 0.5, 0.5, 0.5, 0.5, 1, 1, 1.3, 1.3, 1.6, 1.6, 1.5, 1.5, 1.3, 1.3, 1.4, 1.4)
    far_side_occlusion = (0.3, 0.6, 0.6, 0.8, 0.8, 0.4, 0.4, 1, 1, 1, 1, 0.4, 0.4, 0.3, 0.3, 0.15, 0.15)


class Stream:
    """How one person's training walks differ."""

    variation = 0.3
    """Of every trait from walk to walk, in the population's deviations."""
    other_top, other_bottoms, other_hair = 0.25, 0.1, 0.04
    """The share of walks in which each is not the person's usual one."""
    new_folds = Normal(0, 0.0015)
    walks_per_camera = 8
    heading, returning = Normal(0, 0.08), Chance(0.5)
    offset_seconds = Uniform(-0.5, 0.5)


class Laboratory:
    """The simulated data sets: fixed cameras, and one segmenter and one pose model, whose errors are mild."""

    version = VERSION + 1
    """Raise it whenever only these walks change."""
    view_error_degrees = 4
    traits = {
        "distance": 7.0,
        "elevation": 2.0,
        "aspect": 1.0,
        "body_pixels": 96,
        "blur": 1.0,
        "blur_stretch": 1.0,
        "threshold": 0.45,
        "grain": 0.03,
        "jitter": 0.003,
        "leg_swaps": 0.03,
        "hip_offset": PoseModels.hip_offset.mean,
        "far_arm_pull": 0.35,
        "confidence": 0.85,
        "confidence_drop": 0.5,
    }
    absent = (
        *("camera_roll", "aim", "barrel", "holes", "shadow", "camouflage"),
        *("side_swaps", "wild_joints", "omitted_below", "omits_face", "joint_offsets", "visibility_style"),
        "suitcase",
        *Mishaps.gross,
    )
