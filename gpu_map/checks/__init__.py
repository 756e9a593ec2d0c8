"""Input that can be scored, but is probably not what was meant. Nothing here changes an AP."""
