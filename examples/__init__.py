"""A small detector to evaluate. Run a script from the checkout: ``python -m examples.train_gluon``."""
