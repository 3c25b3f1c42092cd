"""Consensus of contours, segmentations, clusterings and graphs."""
