"""The HTTP interface: a thin shell over `measurefit.service`."""
