"""Answers to what people ask of a result, from its records alone."""
