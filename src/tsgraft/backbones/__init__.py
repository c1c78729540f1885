"""Frozen foundation models behind one interface, `base.Backbone`. Each is imported on use."""
