"""The rules: a module each, and the registry that lists them."""
