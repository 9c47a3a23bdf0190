"""The torch engine, for any device and for gradients, and the plain reference."""
