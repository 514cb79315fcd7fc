"""Programs that drive the node: player, demo, replay and benchmark."""
