"""The earlier name of `evaluator`, until its importers have moved."""

from gaitfuse.evaluation.evaluator import evaluate_model as evaluate_model
