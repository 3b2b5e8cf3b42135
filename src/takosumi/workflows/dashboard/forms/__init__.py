"""Installing and changing a Capsule from the dashboard's forms."""
