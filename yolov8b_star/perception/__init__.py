"""From colour and depth to fruit, wood and free space."""
