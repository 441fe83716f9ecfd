"""Upgrades stored courses. No other package knows an old format."""
