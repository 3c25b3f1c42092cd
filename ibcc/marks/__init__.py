"""The consensus of drawn marks: which objects are in each image, and where."""
