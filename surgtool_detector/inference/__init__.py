"""From frames to detections: the predictor, the stream round it, stereo and offline runs."""
