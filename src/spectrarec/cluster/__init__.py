"""Work shared among Ray workers. Ray is imported only when a cluster is opened."""
