"""Renting machines through SkyPilot, and releasing them."""
