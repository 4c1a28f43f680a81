"""A Django application that keeps each shop's orders and stock in step with its API."""
