"""Generated projects that cross each family of fix with what could make it wrong."""
