"""Scoring restorations: data sets, metrics and reports."""
