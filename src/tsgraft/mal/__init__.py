"""Mutually Adaptable Learning (Tan, Liu and Liu, 2024): networks that grow block by block."""
