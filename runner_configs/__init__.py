"""One TOML file of Beam options per runner."""
