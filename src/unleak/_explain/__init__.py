"""The finding codes. Each is one lesson: the mechanism, a tiny faulty program, and its cure."""
