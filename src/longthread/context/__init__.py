"""From a log to a view: the engine, its digest, hide rules and recall."""
