"""What several structures share."""
