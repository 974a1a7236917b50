"""Read sources in object stores and on the Hub, through the methods that local ones have."""
