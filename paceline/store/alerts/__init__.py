"""The checks behind alerts, and raising each alert once."""
