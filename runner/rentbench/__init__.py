"""Which GPU, in which layout, gives the cheapest million tokens?"""
