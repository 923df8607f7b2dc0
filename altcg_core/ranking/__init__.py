"""The LightGBM ranker: features, labels, negatives, training and scoring."""
