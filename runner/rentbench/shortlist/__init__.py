"""Which machines are worth a trial, by estimate and before anything is rented."""
