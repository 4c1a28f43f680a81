"""The runner and the maintenance loop. Every host runs these two, with or without a broker."""
