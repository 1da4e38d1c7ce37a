"""Questions to a trace that rules and rewrites share."""
