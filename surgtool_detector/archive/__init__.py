"""Many recordings in, and how each instrument moved in them out."""
