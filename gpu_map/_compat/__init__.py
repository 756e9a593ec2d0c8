"""All that files and pickles of earlier releases need, and nothing else does."""
