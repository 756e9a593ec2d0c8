"""Answers drawn from a result: thresholds, intervals, errors and the images behind them."""
