"""`paceline fetch`, apart from its printing: its target, and its output file."""
