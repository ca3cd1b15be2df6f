"""From runs to the files that a purchase is made from."""
