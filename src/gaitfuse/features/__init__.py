"""What networks see: aligned silhouettes and skeleton maps."""
