"""Sources in object stores and on the Hub, behind the methods that readers use for local ones."""
