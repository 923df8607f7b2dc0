"""MLflow: a run for each system and cutoff, and the model registry. MLflow is imported only when it is used."""
