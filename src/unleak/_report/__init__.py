"""The answer as data: what every diagnosis produces and every renderer reads."""
