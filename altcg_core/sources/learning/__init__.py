"""What the sources that learn embeddings share: Hotel2Vec, the GNN, LightGCN and GraphSAGE.

`visits` lays out the events as a graph, `sampling` and `batches` draw examples from it, `training` is the loop,
`models` stores and runs a model, and `source` makes the steps of a fold. It may use what `sources` may, and no source.
`settings`, `features`, `visits` and `source` can be imported without torch.
"""
