"""Geometry of boxes, points, flow and cameras, written once for every transform and engine.

It works on the host, in float64 NumPy arrays.
"""
