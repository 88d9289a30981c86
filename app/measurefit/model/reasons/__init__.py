"""Why a row scored as it did: its difference from the reference row's score, shared among its columns."""
