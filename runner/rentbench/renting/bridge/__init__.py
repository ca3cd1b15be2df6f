"""The only code that imports SkyPilot. It runs in SkyPilot's environment, once for each request.

It uses only SkyPilot's provisioners, which create, list and delete machines. A full launch would also put Ray, a daemon
that takes jobs, and the account's keys on the machine.
"""
