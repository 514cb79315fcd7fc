"""The robot's own poses joined with what is seen: arms' names, their bases, and corrected poses."""
