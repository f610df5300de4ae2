"""Whole data sets: checked, padded, placed on devices and looped over."""
