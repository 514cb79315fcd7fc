"""From two eyes to metres: pairing, calibration, matching and triangulation."""
