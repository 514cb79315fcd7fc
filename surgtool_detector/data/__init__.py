"""Frame sources, label formats and generated scenes."""
