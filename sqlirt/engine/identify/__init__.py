"""Location, scale, rotation and sign."""
