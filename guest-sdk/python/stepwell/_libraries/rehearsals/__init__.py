"""The calls that a build rehearses. Each module has `SCENES`, which lists them by the module that they need."""
