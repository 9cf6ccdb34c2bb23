"""Its folder is deployed, but only with this file."""
