"""How much a detection and an object overlap, for each kind of detection."""
