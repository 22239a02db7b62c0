"""From a problem to its result: model selection, the ensemble fit and error estimation."""
