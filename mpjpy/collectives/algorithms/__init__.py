"""The algorithms of the collectives. Each file builds one rank's schedule, for data of any size."""
