"""Value functions, and the targets that they turn rewards into."""
