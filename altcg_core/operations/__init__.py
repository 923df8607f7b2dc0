"""Running unattended: what a cutoff read, carrying models over, and the publish gate."""
