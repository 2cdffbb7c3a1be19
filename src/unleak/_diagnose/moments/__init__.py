"""What goes wrong within one step: peaks, silent faults, crashes and kills."""
