"""Plans the edits that repair a finding."""
