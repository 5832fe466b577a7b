"""The report: run folders in; one HTML page, CSV and LaTeX tables and PDF figures out."""

from structgen.eval.report.writing import write_report

__all__ = ["write_report"]
