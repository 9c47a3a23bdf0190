"""The parts of filters that both engines need."""
