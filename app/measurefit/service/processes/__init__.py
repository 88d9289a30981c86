"""The process layer: child processes that do what could take the service down."""
