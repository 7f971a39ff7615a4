"""From a request to lists: context, candidates, features, ranker, constraints and top K."""
