"""The frozen record of a trace: its values, events and conditions."""
