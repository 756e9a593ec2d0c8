"""Saved results, and the COCO and VOC file formats."""
