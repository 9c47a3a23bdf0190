"""TensorDict in, TensorDict out: resolves roles, draws the steps, and calls the engines."""
