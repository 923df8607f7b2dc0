"""What is live, and how that changes: the deployment, experiments, the gate, rollback, exports and pruning.

It may use every package but `serving`.
"""
