"""This host as a member of a team: its firewall, its link to the others, and the watch that they keep."""
