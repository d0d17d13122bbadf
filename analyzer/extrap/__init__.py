"""scalejudge inside Extra-P, which is never a required dependency."""
