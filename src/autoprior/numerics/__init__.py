"""Array routines that are independent of problems and priors."""
