"""The altcg library. It imports neither Dagster nor MLflow."""
