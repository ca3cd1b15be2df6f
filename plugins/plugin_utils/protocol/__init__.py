"""What crosses between the controller and a host's agent."""
