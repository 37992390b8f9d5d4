"""What stands in for the bindings outside a component, so that plain Python can import a policy."""
