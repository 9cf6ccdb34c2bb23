"""Resolves and installs a project's dependencies. A build imports this only when they have changed."""
