"""Access to a Pi's sensors and firmware, real or emulated."""
