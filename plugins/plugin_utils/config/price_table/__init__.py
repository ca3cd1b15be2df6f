"""A table of prices: what its columns mean, and the offers that its rows make."""
