"""Why a row scored as it did: its difference from the typical row's score, shared among its columns."""
