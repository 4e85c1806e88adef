"""From a street to a server: the monitor, its way through a broker, and the collector."""
