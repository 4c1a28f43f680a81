"""`paceline fetch` and `paceline records`."""
