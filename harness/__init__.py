"""A benchmark and ablation harness for reading-comprehension readers."""

from harness.utils.library_caches import redirect_library_caches

# torch and MLflow take seconds to import.
lazy from harness.experiments.request import Request
lazy from harness.experiments.runner import run_study
lazy from harness.inference.predictor import load
lazy from harness.report.results import load_results
lazy from harness.report.writer import write_report

__all__ = ["Request", "load", "load_results", "run_study", "write_report"]

redirect_library_caches()
