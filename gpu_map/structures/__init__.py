"""The values that all layers share: boxes, masks, data sets, kinds and rules."""
