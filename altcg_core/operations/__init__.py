"""Running unattended: the publish gate, retraining and pruning."""
