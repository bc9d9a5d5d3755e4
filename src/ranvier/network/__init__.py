"""What a network is: its layers, and the numbers in them. All plain data."""

from ranvier.network.layers import Layer, Network
from ranvier.network.parameters import Parameters

__all__ = ["Layer", "Network", "Parameters"]
