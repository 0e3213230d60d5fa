"""Forecasts of swaying wood and fruit."""
