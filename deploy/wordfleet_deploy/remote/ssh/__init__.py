"""SSH connections, configured by OpenSSH's files and opened with Fabric."""
