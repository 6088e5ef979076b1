"""From an estimate to new weights: solve for a direction, rescale it, and step along it."""
