"""The simulators and the trainer of the `learned` prior's networks."""
