"""What every request passes through, outermost first: timing, access control, the fast path."""
