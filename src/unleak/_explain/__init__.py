"""A lesson for each finding code: the mechanism, a tiny faulty program, and its cure."""
