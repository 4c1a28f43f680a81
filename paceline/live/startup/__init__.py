"""Put on the PYTHONPATH of the program that `paceline run` starts."""
