"""Running a function once on copies, to find its program, its guards and its effects."""
